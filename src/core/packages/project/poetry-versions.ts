/** Poetry's way to write a range, as the standard ones of which any may hold. An empty one allows all. */
export function rangesOf(constraint: string): string[] {
  return constraint
    .split(/\|\|?/)
    .map((alternative) =>
      [...alternative.matchAll(/(\^|~=?|===?|[<>!]=|[<>=])?\s*([\w.*+!-]+)/g)]
        .flatMap(([, operator = '==', version = '']) => clausesOf(operator, version))
        .join(','),
    );
}

/** The same as a condition on the interpreter. */
export function pythonMarker(constraint: string): string {
  const condition = (clause: string): string =>
    clause.replace(
      /^([^\d]+)(.*)$/,
      (_, operator: string, version: string) =>
        `${/^\d+(\.\d+)?$/.test(version) ? 'python_version' : 'python_full_version'} ${operator} '${version}'`,
    );
  const ranges = rangesOf(constraint);
  return ranges.includes('')
    ? ''
    : ranges.map((range) => `(${range.split(',').map(condition).join(' and ')})`).join(' or ');
}

function clausesOf(operator: string, version: string): string[] {
  if (version === '*') return [];
  if (operator !== '^' && operator !== '~') return [`${operator === '=' ? '==' : operator}${version}`];
  const parts = (/^[\d.]*\d/.exec(version)?.[0] ?? '0').split('.').map(Number);
  const leading = parts.findIndex((part) => part > 0);
  const raised = operator === '~' ? Math.min(1, parts.length - 1) : leading < 0 ? parts.length - 1 : leading;
  return [`>=${version}`, `<${[...parts.slice(0, raised), (parts[raised] ?? 0) + 1].join('.')}`];
}
