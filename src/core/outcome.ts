import { asPymcpError, type ErrorFields, PymcpError } from '../base/errors.ts';

/** How an operation ended. Whatever it had found by then comes with it. */
export type Outcome<Fields = object> =
  | ({ status: 'ok' } & Fields)
  | ({ status: 'running' | 'raised' | 'timeout' | 'out_of_memory' | 'cancelled' } & Partial<Fields>)
  | ({ status: 'needs_confirmation'; preview: string } & Partial<Fields>)
  | ({ status: 'failed'; error: ErrorFields } & Partial<Fields>);

/** An outcome as the caller gets it. */
export type Result<Fields = object> = Outcome<Fields> & { session?: string; dry_run?: boolean; notices?: string[] };

export interface Picture {
  data: string;
  mimeType: 'image/png' | 'image/jpeg';
}

/** All that a call gives back. */
export interface Answer<Fields = object> {
  result: Result<Fields>;
  pictures: Picture[];
}

/** Nothing was done. The message says what would be. */
export class NeedsConfirmation extends Error {}

/** The caller has gone or cancelled, and may since have asked for something that this call would overwrite. */
export class Abandoned extends PymcpError {
  constructor() {
    super('transfer_aborted', 'The client broke off its request.');
  }
}

export function ok<Fields>(fields: Fields): Outcome<Fields> {
  return { status: 'ok', ...fields };
}

/** Of an operation that threw. */
export function outcomeOf<Fields>(error: unknown): Outcome<Fields> {
  const none: Partial<Fields> = {};
  if (error instanceof NeedsConfirmation) return { status: 'needs_confirmation', preview: error.message, ...none };
  if (error instanceof Abandoned) return { status: 'cancelled', ...none };
  return { status: 'failed', error: asPymcpError(error).fields, ...none };
}

/** For a way in that knows only success and errors. Its calls fail, or are cancelled. */
export function failureOf(outcome: Outcome): ErrorFields {
  if (outcome.status === 'needs_confirmation')
    return new PymcpError('file_changed', `Nothing was done. ${outcome.preview}`, 'Ask again, to go ahead with that.')
      .fields;
  return outcome.status === 'failed' ? outcome.error : new Abandoned().fields;
}

export function errorCodeOf(outcome: Outcome): string | undefined {
  return outcome.status === 'failed' ? outcome.error.code : undefined;
}

/** The guest is not trusted about what the data is. */
export function pictureOf(data: string): Picture | undefined {
  const mimeType = data.startsWith('iVBORw0KGg') ? 'image/png' : data.startsWith('/9j/') ? 'image/jpeg' : undefined;
  return mimeType && { data: Buffer.from(data, 'base64').toString('base64'), mimeType };
}
