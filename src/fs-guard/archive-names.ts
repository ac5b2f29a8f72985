import { PymcpError } from '../base/errors.ts';
import { shorten } from '../base/text.ts';

/** The components of a name in a tar stream. None for `.`, the thing that is copied. One that climbs is refused. */
export function entryComponents(name: string): string[] {
  const parts = name.split('/').filter((part) => part !== '' && part !== '.');
  const foreign = process.platform === 'win32' && /[\\:]/.test(name);
  if (name.startsWith('/') || name.includes('\0') || parts.includes('..') || foreign) {
    throw new PymcpError('invalid_path', `The archive's entry ${shorten(name, 200)} leads outside its folder.`);
  }
  return parts;
}

/**
 * Whether a link at these components leads to somewhere inside the copied folder.
 * It may climb only at its start: after passing through another link, `..` could go anywhere.
 */
export function linkStaysInside(components: string[], target: string): boolean {
  const steps = target.split('/').filter((step) => step !== '' && step !== '.');
  const climbs = steps.lastIndexOf('..') + 1;
  if (target === '' || target.startsWith('/') || /[\\\0]/.test(target)) return false;
  return steps.slice(0, climbs).every((step) => step === '..') && climbs < components.length;
}
