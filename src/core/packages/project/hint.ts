const LOCKS = ['uv.lock', 'poetry.lock', 'pylock.toml'] as const;
const OTHERS = ['pyproject.toml', 'requirements.txt', 'setup.py'];

/** For a folder that has just been imported, with these names in it. */
export function projectHint(folder: string, names: string[]): string | undefined {
  const file = [...LOCKS, ...OTHERS].find((name) => names.includes(name));
  return (
    file &&
    `It has ${file}: install_packages with \`project: ${JSON.stringify(folder)}\` installs it and its dependencies.`
  );
}
