import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isCredential } from '../../src/shares/credentials.ts';
import { withoutSecrets } from '../../src/shares/git-folder.ts';
import { GitIndex } from '../../src/shares/git-index.ts';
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
  ['tokens.txt', 'the\nof\n', false],
  ['src/credentials.py', '', false],
])('whether %s is a credential', (path, content, expected) => {
  expect(isCredential(path, () => Buffer.from(content))).toBe(expected);
  if (content) expect(isCredential(path, () => Buffer.from(`\ufeff${content.trim()}`, 'utf16le'))).toBe(expected);
});

test("no setting of git's keeps a login or a program", () => {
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
  fc.assert(
    fc.property(fc.array(line), (lines) => !withoutSecrets(Buffer.from(lines.join('\r\n'))).includes('SECRET')),
  );
});

test.each(['2', '4'])('an index of version %s gives its paths, and any damage to it ends the reading', (version) => {
  const names = ['a', 'dir/b', `dir/${'long'.repeat(50)}`, 'é'];
  const repository = new Repository(Object.fromEntries(names.map((name) => [name, ''])));
  repository.git('update-index', '--index-version', version, '--skip-worktree', 'a');
  const bytes = readFileSync(repository.path('.git/index'));
  expect([...new GitIndex(bytes, 'sha1').paths]).toEqual(names);
  fc.assert(
    fc.property(fc.nat(bytes.length), fc.uint8Array(), (at, noise) => {
      const damaged = Buffer.concat([bytes.subarray(0, at), noise]);
      const index = new GitIndex(damaged, 'sha1');
      expect(index.excusing([...index.paths])).toHaveLength(damaged.length);
    }),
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
      repository.apply(await gitPatch('f', side(old), side(now)));
      expect(readFileSync(repository.path('f'))).toEqual(now);
    }),
  );
});
