/** Folders that tools fill. src/guest/supervisor/files/folding.py has the same, and `.git`. */
export const GENERATED = new Set([
  '__pycache__',
  '.pytest_cache',
  '.mypy_cache',
  '.ruff_cache',
  '.hypothesis',
  '.ipynb_checkpoints',
  '.tox',
  '.nox',
  '.venv',
  'node_modules',
]);

/** setuptools makes a folder that is named after the project, at each install. */
export function isGenerated(folderName: string): boolean {
  return GENERATED.has(folderName) || folderName.endsWith('.egg-info');
}

/** A virtual environment can have any name, and has this file. */
export const ENVIRONMENT_MARK = 'pyvenv.cfg';
