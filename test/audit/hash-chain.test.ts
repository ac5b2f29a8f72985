import { appendFileSync, cpSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { packagePath } from '../../src/base/package.ts';
import { csvRow } from '../../src/server/console/audit-routes.ts';
import { verifyAuditLogs } from '../../src/telemetry/audit-check.ts';
import { auditFiles, chained } from '../../src/telemetry/audit-files.ts';
import { latestInAuditLog } from '../../src/telemetry/audit-search.ts';
import { AuditWriter } from '../../src/telemetry/audit-writer.ts';
import { folderWith } from '../support/cleanup.ts';

const FILE = '00000001.jsonl';

function auditLogOf(lines: number, limits = {}, folder = join(folderWith(), 'audit')) {
  const writers = [0, 1].map(
    () => new AuditWriter(folder, { code: 'hash', stderr: false, file_mb: 1, files: 3, ...limits }),
  );
  for (let n = 0; n < lines; n++)
    writers[n % 3 ? 0 : 1]?.append({ format: 2, time: '2026', n, text: 'é'.repeat(n % 7 ? 9 : 999) });
  for (const writer of writers) writer.close();
  return folder;
}

const problemIn = async (folder: string) => (await verifyAuditLogs(folder)).at(-1)?.problem;

test('the first line that was changed, removed or moved is named', async () => {
  const folder = auditLogOf(12);
  const whole = readFileSync(join(folder, FILE), 'utf8').split(/(?<=\n)/);
  const after = async (edit: (lines: string[]) => unknown) => {
    const lines = [...whole];
    edit(lines);
    writeFileSync(join(folder, FILE), lines.join(''));
    return problemIn(folder);
  };
  expect(await after(() => {})).toBeUndefined();
  await fc.assert(
    fc.asyncProperty(fc.nat(10), fc.nat(), async (at, where) => {
      const [line, place] = [whole[at] as string, `${FILE}:${at + 1}: `];
      const column = where % (line.length - 1);
      const flipped = line.slice(0, column) + (line[column] === 'a' ? 'b' : 'a') + line.slice(column + 1);
      const { hash: _, prev, seq, ...fields } = JSON.parse(line);
      expect(await after((lines) => (lines[at] = flipped))).toContain(`${place}this line was changed`);
      expect(
        await after((lines) => (lines[at] = chained({ ...fields, n: -1 }, { hash: prev, seq: seq - 1 }).line)),
      ).toContain(`${place}this line was changed`);
      expect(await after((lines) => lines.splice(at, 1))).toContain(`${place}1 line(s) were removed`);
      expect(await after((lines) => lines.push(...lines.splice(at, 1)))).toContain(
        `${place}the line that belongs here was moved`,
      );
      expect(await after((lines) => (lines[at] = '{"format":1,"n":0}\n'))).toBeDefined();
    }),
  );
});

test('rotation verifies, and a file that is removed does not', async () => {
  const folder = auditLogOf(200, { file_mb: 0.01 });
  const files = auditFiles(folder);
  expect([files.length, files[0] !== FILE, await problemIn(folder)]).toEqual([3, true, undefined]);
  rmSync(join(folder, files[0] ?? ''));
  expect(await problemIn(folder)).toBe(`${files[0]}:1: this file was removed`);
});

test("the chain goes on after a power cut's half line and a killed server's lock", async () => {
  const folder = auditLogOf(3);
  appendFileSync(join(folder, FILE), '{"format":2,"ti');
  writeFileSync(`${folder}.lock`, '');
  utimesSync(`${folder}.lock`, 0, 0);
  expect(await verifyAuditLogs(auditLogOf(3, {}, folder))).toEqual([
    expect.objectContaining({ lines: 6, unchained: 0 }),
  ]);
  expect(await problemIn(folder)).toBeUndefined();
});

test('pages go back through the files, with no line twice or left out', async () => {
  const folder = auditLogOf(100, { file_mb: 0.01, files: 99 });
  const seen = [];
  for (let cursor: string | undefined = ''; cursor !== undefined; ) {
    const page = await latestInAuditLog(folder, { fields: {} }, 7, cursor);
    seen.push(...page.found.map(({ entry }) => entry.n));
    cursor = page.next_cursor;
  }
  expect(seen).toEqual(Array.from({ length: 100 }, (_, at) => 99 - at));
});

test('the sample of format 2 verifies, and can be continued', async () => {
  const folder = join(folderWith(), 'audit');
  cpSync(packagePath('test/fixtures/audit-2'), folder, { recursive: true });
  const [verdict] = await verifyAuditLogs(auditLogOf(1, {}, folder));
  expect([verdict?.problem, verdict?.lines]).toEqual([
    undefined,
    readFileSync(join(folder, FILE), 'utf8').split('\n').length - 1,
  ]);
});

test('no cell of an export is a formula, and none breaks out of its quotes', () => {
  expect(csvRow(['=1+1', ' @x', '1e5', '127.0.0.1', 'a"\n', 7, undefined])).toBe(
    `"'=1+1","' @x","'1e5","127.0.0.1","a""\n","7",""\r\n`,
  );
  fc.assert(
    fc.property(fc.string({ unit: 'binary-ascii' }), (text) => /^"(?!\s*[=+@-])([^"]|"")*"\r\n$/.test(csvRow([text]))),
    { numRuns: 3000 },
  );
});

test('a line that has lost only its newline stays in the chain', async () => {
  const folder = auditLogOf(5);
  writeFileSync(join(folder, FILE), readFileSync(join(folder, FILE)).subarray(0, -1));
  expect(await problemIn(folder)).toBeUndefined();
  expect(await problemIn(auditLogOf(3, {}, folder))).toBeUndefined();
});
