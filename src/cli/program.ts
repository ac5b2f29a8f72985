import { constants } from 'node:os';
import { once } from 'node:events';
import { asPymcpError, type ErrorFields, hasCode, PymcpError } from '../base/errors.ts';
import { printableLines } from '../base/text.ts';
import { ignore } from '../base/waiting.ts';
import { packArchive } from '../fs-guard/repack.ts';
import type { Changes } from '../sandbox/messages.ts';
import type { RunBody, RunEvent } from '../server/http/run-messages.ts';
import { RESTARTED } from '../sessions/session.ts';
import { askYesOrNo, say } from '../setup/terminal.ts';
import { Bundle } from './bundle.ts';
import { type Client, errorOf, type ServerOptions, withClient } from './client.ts';
import { statOf } from './host-files.ts';
import { forwardInput } from './program-input.ts';

export interface ProgramOptions extends ServerOptions {
  requirements?: string;
  pythonpath?: string[];
  session?: string;
  environment?: string;
  timeout?: number;
  dryRun?: boolean;
  json?: boolean;
}

interface Finished {
  status: string;
  session?: string;
  exit_code?: number;
  error?: ErrorFields;
  log?: string;
  notices?: string[];
  images?: string[];
  changes?: Changes;
  diffs?: { diff: string }[];
}

const EXIT_CODES: Record<string, number> = { timeout: 124, failed: 125, cancelled: 130, out_of_memory: 137 };

/** What `run` and `exec` share. Returns the exit code. */
export async function runProgram(
  source: (bundle: Bundle) => Promise<Pick<RunBody, 'code' | 'script'>>,
  args: string[],
  options: ProgramOptions,
): Promise<number | undefined> {
  if (options.mode === 'warmup') return (await import('./warmup.ts')).main();
  try {
    const bundle = new Bundle();
    const notFolder = options.pythonpath?.find((path) => !statOf(path).isDirectory());
    if (notFolder)
      throw new PymcpError(
        'not_a_directory',
        `--pythonpath ${notFolder} is not a folder.`,
        'Name the folder that holds the modules.',
      );
    const order: RunBody = {
      ...(await source(bundle)),
      ...(options.requirements !== undefined && (await bundle.addRequirements(options.requirements))),
      args,
      pythonpath: options.pythonpath?.map((path) => bundle.add(path)),
      upload: bundle.entries.length > 0,
      session: options.session,
      environment: options.environment,
      timeout_secs: options.timeout,
      dry_run: options.dryRun,
      capture: options.json,
    };
    const ended = await withClient(options, options.session, (client) => follow(client, order, bundle));
    // Output that nobody reads must not keep a process that was told to stop.
    return typeof ended === 'number' ? process.exit(ended) : report(ended, options);
  } catch (error) {
    if (!options.json) throw error;
    return report({ status: 'failed', error: asPymcpError(error).fields }, options);
  }
}

/** Returns the result, or an exit code if this process was told to stop. */
async function follow(client: Client, order: RunBody, bundle: Bundle): Promise<Finished | number> {
  const leaving = new AbortController();
  let run = '';
  let interruptible = false;
  const post = (what: string, body?: Parameters<Client['json']>[2]): Promise<unknown> =>
    client.json('POST', `api/runs/${run}/${what}`, body, leaving.signal);
  const leave = (signal: keyof typeof constants.signals): void => leaving.abort(128 + constants.signals[signal]);
  // The first Ctrl-C is the program's to handle, as under `python`. The second ends it.
  process.on('SIGINT', () => {
    if (interruptible) post('interrupt').catch(ignore);
    else leave('SIGINT');
    interruptible = false;
  });
  for (const signal of ['SIGTERM', 'SIGHUP'] as const) process.on(signal, leave);
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => leave('SIGPIPE'));
  try {
    const response = await client.open('POST', 'api/runs', JSON.stringify(order), leaving.signal);
    for await (const event of eventsOf(response)) {
      if (event.result) return event.result as unknown as Finished;
      if (event.stdout) await write(process.stdout, event.stdout, leaving.signal);
      if (event.stderr) await write(process.stderr, event.stderr, leaving.signal);
      run = event.run ?? run;
      if (event.run && order.upload) await post('files', packArchive(bundle.entries));
      if (event.waiting) say(printableLines(event.waiting));
      if (event.question)
        await post(
          'answer',
          JSON.stringify(client.own || ((await askYesOrNo(`${printableLines(event.question)}\n`)) ?? false)),
        );
      interruptible ||= event.started ?? false;
      if (event.started) forwardInput(post).catch((error: unknown) => leaving.abort(error));
    }
    throw brokenOff();
  } catch (error) {
    const reason: unknown = leaving.signal.reason ?? error;
    if (typeof reason === 'number') return reason;
    throw hasCode(reason, 'ECONNRESET') ? brokenOff() : reason;
  }
}

function brokenOff(): PymcpError {
  return new PymcpError(
    'sandbox_lost',
    'The server went away before the program ended, or dropped output that was still unread long after the timeout.',
    'Check whether it took effect, then run it again.',
  );
}

/** Line by line, and no faster than they are used. */
async function* eventsOf(response: AsyncIterable<Buffer>): AsyncGenerator<RunEvent> {
  let begun = '';
  for await (const chunk of response) {
    const lines = (begun + chunk.toString('latin1')).split('\n');
    begun = lines.pop() ?? '';
    for (const line of lines) if (line) yield JSON.parse(Buffer.from(line, 'latin1').toString()) as RunEvent;
  }
}

async function write(stream: NodeJS.WriteStream, base64: string, signal: AbortSignal): Promise<void> {
  if (!stream.write(Buffer.from(base64, 'base64'))) await once(stream, 'drain', { signal });
}

function report(result: Finished, options: ProgramOptions): number {
  const exitCode = EXIT_CODES[result.status] ?? result.exit_code ?? 0;
  if (options.json) {
    process.stdout.write(`${JSON.stringify(result)}\n`);
    return exitCode;
  }
  if (result.log) process.stderr.write(`${printableLines(result.log.trimEnd())}\n`);
  for (const notice of result.notices ?? []) if (!notice.startsWith(RESTARTED)) say(printableLines(notice));
  if (result.error) throw errorOf(result.error);
  if (options.session === 'new') say(`the session is ${result.session}`);
  for (const image of result.images ?? []) say(`a picture is at ${result.session}:${printableLines(image)}`);
  if (options.dryRun && result.changes) say(printableLines(describeDryRun(result.changes, result.diffs)));
  return exitCode;
}

function describeDryRun(changes: Changes, diffs: Finished['diffs'] = []): string {
  const lines = (['created', 'modified', 'deleted'] as const).flatMap((kind) => {
    const more = changes.counts[kind] - changes[kind].length;
    return [...changes[kind], ...(more > 0 ? [`and ${more} more`] : [])].map((path) => `  ${kind.padEnd(8)} ${path}`);
  });
  return [
    `dry run: nothing was changed. A real run would have${lines.length > 0 ? '' : ' changed no file.'}`,
    ...lines,
    ...diffs.map(({ diff }) => diff),
  ].join('\n');
}
