import assert from 'node:assert/strict';
import { randomInt, randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { within } from '../../src/base/waiting.ts';
import type { Agent, Fields } from '../../test/support/agent.ts';
import { bearer, tokenOf } from '../../test/support/http.ts';

// After a restart of the engine, a call waits its turn among 100 starts.
const HUNG_MS = 300_000;
// An upload is its mark so many times: 6 MB, which is more than a stream's window.
const UPLOAD_MARKS = 150_000;
const DROPPED = { status: 'connection dropped' };

export const counts: Record<string, number> = {};
export const count = (what: string) => (counts[what] = (counts[what] ?? 0) + 1);

/** One session, and what it has been told is stored. Every file and every output holds a mark of its own. */
export class Worker {
  readonly #agent: Agent;
  readonly #name: string;
  readonly #files: string;
  readonly #headers: Record<string, string>;
  /** By path. A write that was not acknowledged may have happened, so there can be several. */
  readonly #possible = new Map<string, (string | undefined)[]>();
  /** For the report of a loss. */
  readonly #writes: string[] = [];

  constructor(agent: Agent, origin: string, principal: string, session: string) {
    this.#agent = agent.in(session);
    this.#name = `${principal}/${session}`;
    this.#files = `${origin}/api/sessions/${session}/files`;
    this.#headers = bearer(tokenOf(principal));
  }

  async begin(): Promise<void> {
    await this.#echo(this.#name, {});
  }

  async work(until: number): Promise<void> {
    do {
      await this.#step(`f${randomInt(5)}`, `${this.#name}:${randomUUID()}`);
      await sleep(randomInt(5000));
    } while (Date.now() < until);
  }

  async finish(): Promise<void> {
    for (const path of this.#possible.keys()) assert(await this.#download(path), `${this.#name} cannot read ${path}`);
    // It is refused beside any work that never ended.
    await this.#agent.must('execute_python', { code: '1', dry_run: true });
    await this.#agent.must('delete_session', { confirm: true });
  }

  #step(path: string, mark: string): Promise<unknown> {
    const replace = `import os; open('t', 'w').write('${mark}'); os.replace('t', '${path}')`;
    const steps: [weight: number, step: () => Promise<unknown>][] = [
      [40, () => this.#store(path, mark, () => this.#call('write_file', { path, content: mark, confirm: true }))],
      [20, () => this.#store(path, mark, () => this.#call('execute_python', { code: replace }))],
      [4, () => this.#store(path, mark, () => this.#upload(path, mark))],
      [35, () => this.#read(path)],
      [10, () => this.#download(path)],
      [10, () => this.#echo(mark, { dry_run: true }, `open('${path}', 'w').write('dry')`)],
      [10, () => this.#echo(mark, { mode: 'subprocess' })],
      [10, () => this.#echo(mark, { background: true })],
      [1, () => this.#echo(mark, { ephemeral: true })],
      [60, () => this.#echo(mark, {})],
    ];
    const lots = steps.flatMap(([weight, step]) => Array.from({ length: weight }, () => step));
    return lots[randomInt(lots.length)]?.() ?? assert.fail();
  }

  async #store(path: string, mark: string, write: () => Promise<Fields>): Promise<void> {
    const began = Date.now();
    const { status, error } = await write();
    this.#writes.push(`${path} ${mark} ${began} ${Date.now()} ${error?.code ?? status}`);
    this.#possible.set(path, status === 'ok' ? [mark] : [...(this.#possible.get(path) ?? [undefined]), mark]);
  }

  #upload(path: string, mark: string): Promise<Fields> {
    const init = { method: 'PUT', headers: this.#headers, body: mark.repeat(UPLOAD_MARKS) };
    return this.#attempt(
      'an upload',
      async () => (await fetch(`${this.#files}/${path}`, init)).json() as Promise<Fields>,
    );
  }

  async #download(path: string): Promise<boolean> {
    const result = await this.#attempt('a download', async () => {
      const response = await fetch(`${this.#files}/${path}`, { headers: this.#headers });
      return response.ok ? { status: 'ok', content: await response.text() } : (response.json() as Promise<Fields>);
    });
    return this.#verify(path, result, (mark) => [mark, mark.repeat(UPLOAD_MARKS)].includes(result.content));
  }

  /** Of an upload, `read_file` gives only the beginning. */
  async #read(path: string): Promise<boolean> {
    const result = await this.#call('read_file', { path });
    return this.#verify(path, result, (mark) => result.content.startsWith(mark));
  }

  /** False if the result says nothing of the file. */
  #verify(path: string, result: Fields, holds: (mark: string) => boolean): boolean {
    const exists = result.status === 'ok';
    if (!exists && result.error?.code !== 'not_found') return false;
    const writes = this.#writes.filter((line) => line.startsWith(path));
    assert(
      (this.#possible.get(path) ?? [undefined]).some((mark) => (mark ? exists && holds(mark) : !exists)),
      [`${this.#name} lost ${path}, which begins ${result.content?.slice(0, 50)}`, ...writes].join('\n'),
    );
    return true;
  }

  async #echo(mark: string, more: Fields, first = ''): Promise<void> {
    const result = await this.#call('execute_python', { code: `${first}\nprint('${mark}')`, ...more });
    if (result.status === 'ok') assert.equal(result.stdout, `${mark}\n`);
  }

  /** Follows a job to its end. */
  #call(tool: string, args: Fields): Promise<Fields> {
    return this.#attempt(`${tool} ${JSON.stringify(args)}`, async () => {
      let result = await this.#agent.call(tool, args);
      while (result.status === 'running')
        result = await this.#agent.call('get_job', { job_id: result.job_id, wait_secs: 30 });
      return result;
    });
  }

  /** None of this work has a fault of its own. So it may be cut off, but it must not be blamed. */
  async #attempt(what: string, work: () => Promise<Fields>): Promise<Fields> {
    const result = await within<Fields>(
      HUNG_MS,
      work().catch((error: Error) => (assert(!/schema|isError/.test(error.message), error), DROPPED)),
    );
    assert(result, `${this.#name}: ${what} hung`);
    const outcome = result.error?.code ?? result.status;
    assert(
      !['internal_error', 'raised', 'out_of_memory'].includes(outcome),
      `${this.#name}: ${what}: ${JSON.stringify(result)}`,
    );
    count(outcome);
    return result;
  }
}
