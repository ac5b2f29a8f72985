import type { Row } from '../measure.ts';
import { figure, table } from '../report.ts';
import { ANALYST, DATABASE, PROJECT, type Workload } from './workloads.ts';

export interface Run {
  /** In ms. */
  calls: number[];
  cpuMs: number;
  printed: string;
}

export interface Measured {
  workload: Workload;
  paced: boolean;
  underRunsc: { runtime: string; ours: Run; bare: Run }[];
  runc: Run;
  jupyter: Run;
  llm: Run;
}

const total = ({ calls }: Run): number => calls.reduce((sum, ms) => sum + ms);
const cell = (run: Run): string => `${figure(total(run) / 1000)} (${figure(run.cpuMs / 1000)})`;
const line = (cells: string[]): string => `| ${cells.join(' | ')} |`;

export function tables(all: Measured[]): string {
  const runtimes = all[0]?.underRunsc.map(({ runtime }) => runtime) ?? [];
  const heads = runtimes.flatMap((runtime) => [`pymcp, \`${runtime}\``, `Bare, \`${runtime}\``, 'Ratio']);
  const ofPace = (paced: boolean, title: string, target: number): string =>
    [
      line([`${title}; target ${target}×`, ...heads, 'Bare, runc', 'Jupyter', 'llm-sandbox']),
      `|---|${'--:|'.repeat(heads.length + 3)}`,
      ...all
        .filter((each) => each.paced === paced)
        .map(({ workload, underRunsc, runc, jupyter, llm }) =>
          line([
            `${workload.name}, ${runc.calls.length} calls`,
            ...underRunsc.flatMap(({ ours, bare }) => {
              const ratio = total(ours) / total(bare);
              return [cell(ours), cell(bare), `${ratio.toFixed(2)}×${ratio > target ? ' **missed**' : ''}`];
            }),
            ...[runc, jupyter, llm].map(cell),
          ]),
        ),
    ].join('\n');
  return [ofPace(true, 'Paced', 1.1), ofPace(false, 'Back to back', 1.5), table(all.flatMap(rowsOf))].join('\n\n');
}

function rowsOf({ workload, paced, underRunsc, jupyter }: Measured): Row[] {
  return underRunsc.flatMap(({ runtime, ours, bare }) => {
    const row = (work: string, own: number, beside: string, theirs: number, times = 1): Row => ({
      work: `${work}, \`${runtime}\``,
      ours: own,
      beside,
      theirs,
      unit: 'ms',
      target: { times },
    });
    const worst = Math.max(...ours.calls.map((ms, at) => ms - (bare.calls[at] ?? 0)));
    const cpu = row(`${workload.name}, paced: CPU time`, ours.cpuMs, 'The bare loop', bare.cpuMs, 1.2);
    if (!paced) return [];
    if (workload === ANALYST) return [row(`${ANALYST.name}, paced`, total(ours), 'Jupyter', total(jupyter)), cpu];
    if (workload === PROJECT) return [cpu];
    return workload === DATABASE
      ? [row('The most that a paced call on the SQLite file takes over the bare loop', worst, 'A fixed bound', 50)]
      : [];
  });
}

/** The paced workloads under the last runsc. */
export function chart(all: Measured[]): string {
  const bars = all
    .filter(({ paced }) => paced)
    .flatMap(({ workload, underRunsc, jupyter, llm }, group) =>
      underRunsc.slice(-1).flatMap(({ ours, bare }) => {
        const runs = { pymcp: ours, 'Bare, under gVisor': bare, 'Jupyter, no sandbox': jupyter, 'llm-sandbox': llm };
        const longest = Math.max(...Object.values(runs).map(total));
        const shapes = Object.entries(runs).map(([name, run], at) => {
          const [y, width] = [44 + group * 84 + at * 18, Math.ceil((total(run) / longest) * 330)];
          return `<text x="350" y="${y + 12}" text-anchor="end">${name}</text>
<rect x="358" y="${y}" width="${width}" height="14" fill="${run === ours ? '#1a7f64' : '#9aa4ad'}"/>
<text x="${364 + width}" y="${y + 12}">${figure(total(run) / 1000)} s</text>`;
        });
        return [`<text x="16" y="${56 + group * 84}" font-weight="bold">${workload.name}</text>`, ...shapes];
      }),
    );
  return `<svg xmlns="http://www.w3.org/2000/svg" width="760" height="${44 + (all.length / 2) * 84}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="24" font-size="13">Time spent waiting for calls, a second apart. Each workload has its own scale.</text>
${bars.join('\n')}
</svg>
`;
}
