import type { Row } from './measure.ts';

export const figure = (value: number) => Number(value.toPrecision(value < 10 ? 2 : 3)).toLocaleString('en');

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
  // Both may be zero.
  const ratio = ours === theirs ? 1 : ours / theirs;
  return { result: `${ratio.toFixed(2)}×`, target: `at most ${target.times}×`, margin: target.times / ratio };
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
