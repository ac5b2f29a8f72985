import { join } from 'node:path';
import { auditFiles, type Head, linesOf, linkOf, auditLogsIn } from './audit-files.ts';

export interface Verdict {
  /** Empty for the installation's own. */
  log: string;
  lines: number;
  /** Those of format 1, before the chain begins. Nothing can be said of them. */
  unchained: number;
  head?: Head;
  /** `FILE:LINE`, and what is wrong there. */
  problem?: string;
  /** Whether the hash that was asked about is that of a line. */
  hasWanted: boolean;
}

export async function verifyAuditLogs(folder: string, wanted?: string): Promise<Verdict[]> {
  const verdicts = [];
  for (const log of auditLogsIn(folder)) verdicts.push(await verifyAuditLog(folder, log, wanted));
  return verdicts;
}

export function describeVerdict({ log, lines, head, problem }: Verdict): string {
  const name = log ? `The audit log ${log}` : 'The audit log';
  if (problem) return `${name} is broken at ${problem}.`;
  return head ? `${name} verifies: ${lines} chained line(s).` : `${name} has no chained line.`;
}

async function verifyAuditLog(folder: string, log: string, wanted: string | undefined): Promise<Verdict> {
  const files = auditFiles(join(folder, log));
  const chain = new Chain({ log, lines: 0, unchained: 0, hasWanted: false }, wanted);
  for (const name of files) {
    let number = 0;
    for await (const lines of linesOf(join(folder, log, name)))
      for (const line of lines) if (!chain.add(line, `${join(log, name)}:${++number}`)) return chain.verdict;
  }
  return chain.end(files[0] ?? '');
}

class Chain {
  readonly verdict: Verdict;
  readonly #wanted: string | undefined;
  #last = '';
  #oldestFile = '';
  /** A line that is not whole. A power cut leaves one, and the next line then says so. */
  #torn: string | undefined;
  /** Where lines are missing. Whether they were moved or removed shows only later. */
  #gap: { at: string; from: number; to: number } | undefined;

  constructor(verdict: Verdict, wanted: string | undefined) {
    this.verdict = verdict;
    this.#wanted = wanted;
  }

  /** False once the verdict is final. */
  add(line: Buffer, at: string): boolean {
    const [link, { head, unchained }] = [linkOf(line), this.verdict];
    if (this.#gap) {
      const moved = link && link.seq >= this.#gap.from && link.seq <= this.#gap.to;
      return !moved || this.#fail(`${this.#gap.at}: the line that belongs here was moved to ${at}`);
    }
    if (this.#torn && !line.includes('"after_torn_line":true'))
      return this.#fail(`${this.#torn}: this line was changed`);
    this.#torn = undefined;
    if (!link) return this.#addUnchained(line, at);
    if (!link.isWhole) return this.#fail(`${at}: this line was changed`);
    const oldest = /"oldest_file":"([\w.]+)"/.exec(line.toString('latin1', Math.max(0, line.length - 300)))?.[1];
    const expected = head ? head.seq + 1 : oldest && unchained === 0 ? link.seq : 1;
    if (link.seq > expected) this.#gap = { at, from: expected, to: link.seq - 1 };
    else if (link.seq < expected)
      return this.#fail(`${at}: this line was moved or repeated, or the chain was begun anew`);
    else if (head && link.prev !== head.hash)
      return this.#fail(`${this.#last}: this line was changed, and its hash with it`);
    else {
      this.verdict.head = { seq: link.seq, hash: link.hash };
      this.verdict.lines++;
      this.verdict.hasWanted ||= link.hash === this.#wanted;
      [this.#last, this.#oldestFile] = [at, oldest ?? this.#oldestFile];
    }
    return true;
  }

  end(firstFile: string): Verdict {
    if (this.#gap)
      this.#fail(`${this.#gap.at}: ${this.#gap.to - this.#gap.from + 1} line(s) were removed before this one`);
    else if (this.#torn) this.#fail(`${this.#torn}: this line was changed, or cut off`);
    else if (this.#oldestFile && this.#oldestFile < firstFile)
      this.#fail(`${this.#oldestFile}:1: this file was removed`);
    return this.verdict;
  }

  #addUnchained(line: Buffer, at: string): boolean {
    const isOld = line.toString('latin1', 0, 12) === '{"format":1,';
    if (isOld && this.verdict.head)
      return this.#fail(`${at}: this line was changed, or put in by hand or by an older server`);
    // Format 1 left its torn lines unmarked.
    if (isOld || (!this.verdict.head && this.verdict.unchained > 0 && !line.includes('"format":2')))
      this.verdict.unchained++;
    else this.#torn = at;
    return true;
  }

  #fail(problem: string): false {
    this.verdict.problem = problem;
    return false;
  }
}
