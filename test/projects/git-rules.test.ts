import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isCredential } from '../../src/shares/credentials.ts';
import { GitSettings } from '../../src/shares/git-settings.ts';
import { configText } from '../../src/shares/git.ts';
import { seenFrom } from '../../src/shares/rules-above.ts';
import { gitPatch } from '../../src/shares/patch.ts';
import { Repository } from '../support/repository.ts';

test.each([
  ['.env', '', true],
  ['app/.Env.Production', '', true],
  ...['.env~', '#.env#', '.env copy', 'prod.env.bak', 'secrets (1).yaml', 'id_rsa.old', 'a/server.key.orig'].map(
    (name): [string, string, boolean] => [name, '', true],
  ),
  ['id_ed25519.work', '-----BEGIN OPENSSH PRIVATE KEY-----', true],
  ['deploy_key.txt', '-----BEGIN OPENSSH PRIVATE KEY-----', true],
  ['notes.txt.bak', '', false],
  ['.env.example', '', false],
  ['examples/.env', '', true],
  ['id_ed25519.pub', '', false],
  ['.docker/config.json', '', true],
  ['config.json', '{}', false],
  ['project-123.json', '{"private_key": "-----BEGIN PRIVATE KEY-----"}', true],
  ['cacert.pem', '-----BEGIN CERTIFICATE-----', false],
  ['site.pem', '\ufeff-----BEGIN RSA PRIVATE KEY-----\r\n', true],
  ['.npmrc', '//a/:_authToken=${TOKEN}', false],
  ['.envrc', 'export API_KEY=abc', true],
  ...`kaggle.json .Renviron .httr-oauth .cdsapirc rclone.conf me_accessKeys.csv openai_api_key.txt .cache/huggingface/token
      .ipynb_checkpoints/secrets-checkpoint.toml prod.tfvars.json .vault_pass user.keytab token.pickle .openai_token`
    .split(/\s+/)
    .map((name): [string, string, boolean] => [name, '', true]),
  ['profiles.yml', 'shop:\n  password: hunter22', true],
  ['profiles.yml', 'shop:\n  password: "{{ env_var(\'P\') }}"', false],
  ['.Rprofile', 'Sys.setenv(CENSUS_API_KEY = "abc123")', true],
  ['.Rprofile', 'source("renv/activate.R")', false],
  ['.mcp.json', '{"env": {"API_TOKEN": "abc123"}}', true],
  ['.mcp.json', '{"env": {"API_TOKEN": "${API_TOKEN}"}}', false],
  ['venv/pip.conf', 'index-url = https://me:hunter22@index.example/simple', true],
  ['secrets/db_password.txt', 'hunter22\n', true],
  ['config.yaml', `github: ghp_${'a1'.repeat(18)}`, true],
  ['config.yaml', 'max_tokens: 100\nkey: id', false],
  ['database.ini', '[postgresql]\npassword=hunter22', true],
  ['alembic.ini', 'sqlalchemy.url = postgresql://app:hunter22@db/x', true],
  ['alembic.ini', 'sqlalchemy.url = driver://user:pass@localhost/dbname', false],
  ['env.bak', 'API_KEY=abc123', true],
  ['secrets.py', 'PASSWORD = "hunter22"', true],
  ['secrets.py', 'PASSWORD = os.environ["P"]', false],
  ['locales/auth.json', '{"password": "Password"}', false],
  ['.composer/auth.json', '{"password": "hunter22"}', true],
  ['db.ini', '[main]\n\u00a0\u00a0password = hunter22\n', true],
  ['tokens.txt', 'the\nof\n', false],
  ['src/credentials.py', '', false],
])('whether %s is a credential', (path, content, expected) => {
  expect(isCredential(path, () => Buffer.from(content))).toBe(expected);
  if (content) expect(isCredential(path, () => Buffer.from(`\ufeff${content.trim()}`, 'utf16le'))).toBe(expected);
});

test('a login is found far down a long history, and a large data file is not read', () => {
  const content = Buffer.from(`${'ls\n\n'.repeat(500_000)}export TOKEN=ghp_${'a'.repeat(36)}\n`);
  const read = (most: number) => (content.length > most ? undefined : content);
  expect(['.bash_history', '.claude.json', 'rows.json'].map((path) => isCredential(path, read))).toEqual([
    true,
    true,
    false,
  ]);
});

test("no setting of git's keeps a login or a program", async () => {
  const line = fc.constantFrom(
    '[remote "origin"]',
    '[core]',
    '[url "https://SECRET@a/"]',
    '[alias]',
    '[branch "a"] remote = https://a:SECRET@b/',
    '[Core.x]',
    'url = https://a:SE@SECRET@b/c',
    'URL="https://b/?token=SECRET"',
    'pushurl = SECRET',
    'sshCommand = SECRET',
    'url = https://a:\\\nSECRET@b',
  );
  await fc.assert(
    fc.asyncProperty(fc.array(line), async (lines) => {
      const settings = await GitSettings.read('none', Buffer.from(['[core]', ...lines].join('\r\n')));
      expect(configText(settings.forCopy({ asPerson: false, withHistory: true }))).not.toContain('SECRET');
    }),
    { numRuns: 60 },
  );
});

test('the rules above a folder, once moved into it, ignore what git ignores there', () => {
  const files = ['a', 'b', 'ab/a', 'ab/b', 'ab/ab/a', 'c/b'];
  const contents = (prefix: string) => Object.fromEntries(files.map((name) => [prefix + name, '']));
  const [whole, part] = [new Repository(contents('ab/c/')), new Repository(contents(''))];
  const piece = fc.constantFrom('ab', 'c', 'a', 'b', '*', '**', 'a*', '?b', '[a-c]', '[!c]b', '*[bc]', '\\c');
  const rule = fc
    .tuple(fc.constantFrom('', '', '/', '!'), fc.array(piece, { minLength: 1, maxLength: 4 }), fc.constantFrom('', '/'))
    .map(([start, pieces, end]) => start + pieces.join('/') + end);
  const LIST = 'git ls-files -ci --exclude-standard';
  fc.assert(
    fc.property(fc.array(rule, { minLength: 1, maxLength: 3 }), (rules) => {
      whole.write({ '.git/info/exclude': rules.join('\n') });
      // Such a folder is imported without them.
      fc.pre(whole.sh('git check-ignore --no-index ab ab/c || true') === '');
      part.write({ '.git/info/exclude': seenFrom('ab/c', Buffer.from(rules.join('\n')), 'ignore') });
      expect(part.sh(LIST)).toBe(whole.sh(`cd ab/c; ${LIST}`));
    }),
    { numRuns: 100 },
  );
});

test('git applies the patch between any two contents', async () => {
  const repository = new Repository({ f: '' });
  const piece = fc.constantFrom('a', 'b\n', '\n', '\r\n', '\r', '-- ', '\\', '\xff', '@@');
  const content = fc.oneof(
    fc.array(piece).map((all) => Buffer.from(all.join(''), 'latin1')),
    fc.uint8Array({ maxLength: 200, size: 'max' }).map((bytes) => Buffer.from(bytes)),
  );
  const side = (bytes: Buffer) => ({ kind: 'f' as const, mode: 0o644, size: bytes.length, content: '', bytes });
  await fc.assert(
    fc.asyncProperty(content, content, async (old, now) => {
      fc.pre(!old.equals(now));
      repository.write({ f: old });
      repository.apply(await gitPatch({ from: 'f', to: 'f' }, side(old), side(now), 'sha1'));
      expect(readFileSync(repository.path('f'))).toEqual(now);
    }),
  );
});
