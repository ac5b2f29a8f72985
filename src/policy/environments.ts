import { PymcpError } from '../base/errors.ts';
import type { Policy } from './schema.ts';

export const DEFAULT_ENVIRONMENT = 'default';
export const FULL_IMAGE = 'pymcp-python:full';
/** Those that `pymcp setup --python` builds. */
export const PYTHON_VERSIONS = ['3.10', '3.11', '3.12', '3.13', '3.14'];

export interface Environment {
  image: string;
  description?: string;
}

/** Each exists once set-up has built it with that option, unless the policy has its own of that name. */
export const ON_REQUEST = new Map<string, Environment & { option: string }>([
  [
    'full',
    {
      image: FULL_IMAGE,
      description: 'Also compilers, graphviz, Pango, ffmpeg, pandoc, LibreOffice and Chromium.',
      option: '--full',
    },
  ],
  ...PYTHON_VERSIONS.map(
    (version) =>
      [
        `py${version}`,
        {
          image: pythonImage(version),
          description: `As the default, with CPython ${version}.`,
          option: `--python ${version}`,
        },
      ] as const,
  ),
]);

export function pythonImage(version: string): string {
  return `pymcp-python:py${version}`;
}

export function environmentsOf(settings: Policy): Map<string, Environment> {
  return new Map([[DEFAULT_ENVIRONMENT, { image: settings.image }], ...Object.entries(settings.environments)]);
}

export function imageOf(settings: Policy, environment: string): string {
  const environments = environmentsOf(settings);
  const found = environments.get(environment) ?? ON_REQUEST.get(environment);
  if (found) return found.image;
  const names = [...environments.keys()].join(', ');
  throw new PymcpError('unknown_environment', `There is no environment "${environment}". There are: ${names}.`);
}
