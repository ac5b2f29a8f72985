// Runs other people's examples through pymcp and through a Jupyter kernel in the same image, and compares what is shown.
// `npm run notebooks -- FOLDER` also saves pymcp's pictures there. With `--resuming`, it compares a session that is
// resumed after every cell with one that never stops. A word after that takes only the examples whose names start with it.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { readHostNetwork } from '../../src/gateway/host-settings.ts';
import { Upstream } from '../../src/gateway/upstream.ts';
import { loadSettings } from '../../src/policy/settings.ts';
import type { Agent } from '../../test/support/agent.ts';
import { cleanUp } from '../../test/support/cleanup.ts';
import { Installation } from '../../test/support/installation.ts';
import { compareResumed, type Example } from './resuming.ts';

interface Shown {
  text: string;
  pictures: number;
  pages: number;
  errors: string[];
}

const GALLERIES = { matplotlib: 'galleries/examples', seaborn: 'examples', 'scikit-learn': 'examples' };
const PACKAGES = ['ipykernel', 'nbformat', 'seaborn', 'scikit-learn', 'sympy', 'plotly'];
const LONG = { timeout_secs: 590, wait_secs: 590 };
const script = (name: string) => readFileSync(new URL(name, import.meta.url), 'utf8');

const brief = (shown: Shown) => ({ ...shown, text: shown.text.trim().slice(0, 300) });

const installation = new Installation({ PYMCP_POLICY: 'trusted' });
try {
  const server = await installation.serve();
  const agent = server.in('examples');
  await agent.must('install_packages', { packages: PACKAGES });
  await fetchGalleries(agent);
  const made = async (name: string, path: string) => {
    await agent.must('execute_python', { code: script(name), mode: 'subprocess', ...LONG });
    return JSON.parse((await agent.must('read_file', { path, max_bytes: 400_000 })).content);
  };
  const examples: Example[] = await made('collect.py', 'examples.json');
  if (process.argv[2] === '--resuming')
    await compareResumed(
      server,
      PACKAGES,
      examples.filter(({ name }) => name.startsWith(process.argv[3] ?? '')),
    );
  else await compareWithJupyter(agent, examples, await made('kernel.py', 'kernel.json'));
} finally {
  await cleanUp();
}

async function compareWithJupyter(agent: Agent, examples: Example[], expected: Shown[]): Promise<void> {
  const verdicts: Record<string, Record<string, number>> = {};
  for (const [index, example] of examples.entries()) {
    const [ours, theirs] = [await run(agent, example), expected[index] as Shown];
    const verdict = compare(ours, theirs);
    const counts = (verdicts[example.source] ??= {});
    counts[verdict] = (counts[verdict] ?? 0) + 1;
    if (verdict === 'different') console.log(example.name, ...[ours, theirs].map(brief));
  }
  console.table(verdicts);
}

/** From the source archives of the very versions that are installed. */
async function fetchGalleries(agent: Agent): Promise<void> {
  const network = readHostNetwork(await loadSettings(process.env));
  const upstream = new Upstream(network);
  const index = network.index ?? (await agent.value('import pip._internal.models.index as i; i.PyPI.simple_url'));
  const { packages } = await agent.must('inspect_session', { include: ['packages'] });
  for (const [name, folder] of Object.entries(GALLERIES)) {
    const { version } = packages.find((each: { name: string }) => each.name === name);
    const page = await upstream.get(`${index.replace(/\/$/, '')}/${name}/`);
    const link = new RegExp(`href="([^"#]*-${version}\\.tar\\.gz)`).exec(await text(page.body))?.[1] ?? '';
    const file = join(installation.folder, 'source.tgz');
    writeFileSync(file, await buffer((await upstream.get(new URL(link, page.url).href)).body));
    await installation.pymcp(['cp', file, 'examples:']);
    const command = `mkdir -p galleries/${name} && tar xf source.tgz -C galleries/${name} --wildcards '*/${folder}/*.py'`;
    await agent.value(
      `import subprocess; subprocess.run(${JSON.stringify(command)}, shell=True, check=True).returncode`,
    );
  }
}

async function run(agent: Agent, { name, cells }: Example): Promise<Shown> {
  const shown: Shown = { text: '', pictures: 0, pages: 0, errors: [] };
  for (const code of cells) {
    const result = await agent.python(code, LONG);
    const pages = result.outputs?.length ?? 0;
    // A page's summary stands in for what a notebook would draw.
    if (pages === 0) shown.text += `${result.stdout}${result.result ?? ''}\n`;
    shown.pages += pages;
    shown.pictures += result.images.length;
    if (result.status !== 'ok') shown.errors.push(result.exception?.type.split('.').at(-1) ?? result.status);
    if (process.argv[2] && result.pictures[0])
      writeFileSync(join(process.argv[2], `${name.replace(/\W/g, '-')}.png`), result.pictures[0].data, 'base64');
  }
  return shown;
}

function compare(ours: Shown, theirs: Shown): 'same' | 'same but for tables' | 'different' {
  const rest = ({ pictures, pages, errors }: Shown) => `${pictures} ${pages} ${errors.join()}`;
  const plain = ({ text }: Shown) => text.replace(/0x[0-9a-f]+|\s/g, '');
  if (rest(ours) !== rest(theirs)) return 'different';
  if (plain(ours) === plain(theirs)) return 'same';
  return /^\|-(\|-)*\|$/m.test(ours.text) && cellsOf(ours) === cellsOf(theirs) ? 'same but for tables' : 'different';
}

/** The words and numbers in any order, since a table's headings move. pandas rounds to six digits, and pads with zeros. */
function cellsOf({ text }: Shown): string {
  const words = text.replace(/\[\d+ rows x \d+ columns\]/g, '').match(/\d+(\.\d+)?(e[+-]\d+)?|\p{L}+/gu) ?? [];
  return [...new Set(words.map((word) => (/^\d/.test(word) ? Number(word).toFixed(3) : word.toLowerCase())))]
    .sort()
    .join();
}
