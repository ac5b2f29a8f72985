import { strToU8, zipSync } from 'fflate';

export interface Distribution {
  name: string;
  filename: string;
  content: Buffer;
  metadata?: string;
  yanked?: boolean;
  /** What the index says its SHA-256 is, if that is a lie. */
  hash?: string;
}

interface WheelOptions {
  requires?: string[];
  extras?: string[];
  files?: Record<string, string | Buffer>;
  /** The name of a command that prints `ran`. */
  command?: string;
}

function zip(files: Record<string, string | Buffer>): Buffer {
  const entries = Object.entries(files).map(([name, content]) => [
    name,
    typeof content === 'string' ? strToU8(content) : content,
  ]);
  return Buffer.from(zipSync(Object.fromEntries(entries), { level: 0 }));
}

/** Its module has the package's name, and a `VERSION`. */
export function wheel(name: string, version: string, options: WheelOptions = {}): Distribution {
  const module = name.replaceAll('-', '_');
  const info = `${module}-${version}.dist-info`;
  const more = [
    ...(options.requires ?? []).map((each) => `Requires-Dist: ${each}\n`),
    ...(options.extras ?? []).map((each) => `Provides-Extra: ${each}\n`),
  ];
  const metadata = `Metadata-Version: 2.1\nName: ${name}\nVersion: ${version}\n${more.join('')}`;
  const files = {
    [`${module}/__init__.py`]: `VERSION = '${version}'\ndef main(): print('ran')\n`,
    ...options.files,
    [`${info}/METADATA`]: metadata,
    [`${info}/WHEEL`]: 'Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: true\nTag: py3-none-any\n',
    ...(options.command && {
      [`${info}/entry_points.txt`]: `[console_scripts]\n${options.command} = ${module}:main\n`,
    }),
  };
  const record = [...Object.keys(files), `${info}/RECORD`].map((path) => `${path},,\n`).join('');
  return {
    name,
    metadata,
    filename: `${module}-${version}-py3-none-any.whl`,
    content: zip({ ...files, [`${info}/RECORD`]: record }),
  };
}

/** A project with a build back end of its own, so that building it needs no other package. `onBuild` runs first. */
export function project(name: string, onBuild = ''): Record<string, string> {
  const backend = `
import os, subprocess, time, zipfile
${onBuild}
def make(folder, files):
    info = '${name}-1.0.dist-info'
    files[info + '/METADATA'] = 'Metadata-Version: 2.1\\nName: ${name}\\nVersion: 1.0\\n'
    files[info + '/WHEEL'] = 'Wheel-Version: 1.0\\nGenerator: test\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n'
    files[info + '/RECORD'] = ''.join(path + ',,\\n' for path in [*files, info + '/RECORD'])
    with zipfile.ZipFile(folder + '/${name}-1.0-py3-none-any.whl', 'w') as archive:
        for path, text in files.items(): archive.writestr(path, text)
    return '${name}-1.0-py3-none-any.whl'
def build_wheel(folder, *_, **__): return make(folder, {'${name}.py': open('src/${name}.py').read()})
def build_editable(folder, *_, **__): return make(folder, {'${name}.pth': os.path.abspath('src')})`;
  return {
    'pyproject.toml': "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n",
    'backend.py': backend,
    [`src/${name}.py`]: "VERSION = '1.0'\n",
  };
}

export function source(name: string, onBuild = ''): Distribution {
  const files = Object.entries(project(name, onBuild)).map(([path, text]) => [`${name}-1.0/${path}`, text]);
  return { name, filename: `${name}-1.0.zip`, content: zip(Object.fromEntries(files)) };
}
