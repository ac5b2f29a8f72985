import type { Row } from './measure.ts';

const figure = (value: number) => Number(value.toPrecision(value < 10 ? 2 : 3)).toLocaleString('en');

/** `margin` is 1 at the target, and more where it is beaten. */
function judge({ ours, theirs, target }: Row): { result: string; target: string; margin: number } {
  if (!target)
    return {
      result: `${ours < theirs / 10 ? (ours / theirs).toPrecision(2) : (ours / theirs).toFixed(2)}×`,
      target: '',
      margin: 1,
    };
  if ('faster' in target) {
    return {
      result: `${figure(theirs / ours)}× faster`,
      target: `${target.faster}× faster`,
      margin: theirs / ours / target.faster,
    };
  }
  if ('share' in target) {
    return {
      result: `${Math.round((ours / theirs) * 100)}%`,
      target: `at least ${target.share * 100}%`,
      margin: ours / theirs / target.share,
    };
  }
  return {
    result: `${(ours / theirs).toFixed(2)}×`,
    target: `at most ${target.times}×`,
    margin: (target.times * theirs) / ours,
  };
}

export function line(row: Row): string {
  const { result, target, margin } = judge(row);
  const cells = [
    row.work,
    `${figure(row.ours)} ${row.unit}`,
    row.beside,
    `${figure(row.theirs)} ${row.unit}`,
    result,
    target,
    !row.target ? '' : margin >= 1 ? 'yes' : '**missed**',
  ];
  return `| ${cells.join(' | ')} |`;
}

/** The rows of an `earlier` table stay, unless they have been measured again. */
export function table(rows: Row[], earlier = ''): string {
  const keyed = [...earlier.split('\n').slice(2).filter(Boolean), ...rows.map(line)].map((text) => {
    const [, work, , beside] = text.split('|');
    return [`${work}${beside}`, text] as const;
  });
  return [
    '| Work | pymcp | Beside | That | Result | Target | Met |',
    '|---|--:|---|--:|--:|---|---|',
    ...new Map(keyed).values(),
  ].join('\n');
}

/** Bars on a logarithmic scale, for the rows that compare one warm call. */
export function chart(rows: Row[]): string {
  const warm = rows.filter(({ work }) => work === 'Warm `print(1+1)`');
  const bars = [
    { name: 'pymcp', ms: warm[0]?.ours ?? 0 },
    ...warm.map(({ beside, theirs }) => ({ name: beside.replaceAll('`', ''), ms: theirs })),
  ];
  const shapes = bars
    .sort((a, b) => a.ms - b.ms)
    .map(({ name, ms }, index) => {
      const [y, width] = [44 + index * 30, Math.round(Math.log10(ms * 10) * 95)];
      return `<text x="320" y="${y + 14}" text-anchor="end">${name}</text>
<rect x="330" y="${y}" width="${width}" height="20" fill="${name === 'pymcp' ? '#1a7f64' : '#9aa4ad'}"/>
<text x="${336 + width}" y="${y + 14}">${figure(ms)} ms</text>`;
    });
  return `<svg xmlns="http://www.w3.org/2000/svg" width="760" height="${54 + bars.length * 30}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="24" font-weight="bold">A warm print(1+1), median (logarithmic scale, from 0.1 ms)</text>
${shapes.join('\n')}
</svg>
`;
}
