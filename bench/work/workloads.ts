// Everyday work, as the calls that an agent would make. Each prints the same on every side.

export interface Workload {
  name: string;
  /** Not timed. */
  setup: string;
  calls: string[];
  /** How many of the calls are made when paced, if not all. */
  paced?: number;
}

/** Where every side sees the packages that the image lacks. */
export const EXTRAS = '/mnt/extras';

const times = (count: number, call: (at: number) => string | string[]): string[] =>
  Array.from({ length: count }, (_, at) => call(at)).flat();
const plot = (drawing: string, name: string): string =>
  `${drawing}\nplt.tight_layout(); plt.savefig('${name}.png'); plt.close('all')`;

export const ANALYST: Workload = {
  name: "An analyst's hour",
  setup: `def make():
    import random
    random.seed(1)
    with open('sales.csv', 'w') as file:
        file.write('day,region,product,units,price\\n')
        for _ in range(300_000):
            file.write(f'2026-{random.randint(1, 12):02}-{random.randint(1, 28):02},r{random.randrange(12)},p{random.randrange(400)},{random.randint(1, 20)},{random.uniform(1, 99):.2f}\\n')
make()`,
  calls: [
    'import numpy as np, pandas as pd, matplotlib.pyplot as plt',
    "sales = pd.read_csv('sales.csv', parse_dates=['day']); print(sales.shape)",
    'print(sales.describe().to_csv(), sales.isna().sum().sum())',
    "sales['revenue'] = sales.units * sales.price; print(sales.groupby('region').revenue.sum().round().to_csv())",
    plot("sales.set_index('day').revenue.resample('W').sum().plot()", 'weekly'),
    "table = sales.pivot_table('revenue', 'product', sales.day.dt.month, 'sum'); print(table.shape)",
    plot('plt.imshow(table, aspect="auto"); plt.colorbar()', 'heat'),
    "products = sales.groupby('product').price.median().rename('usual').reset_index(); joined = sales.merge(products); print(len(joined))",
    'odd = joined[(joined.price - joined.usual).abs() > 45]; print(len(odd))',
    plot('sales.revenue.hist(bins=60)', 'spread'),
    'print(np.polyfit(sales.units, sales.revenue, 1).round(2))',
    "joined.to_parquet('joined.parquet'); odd.to_csv('odd.csv')",
  ],
};

const sql = (statement: string): string =>
  `db = sqlite3.connect('shop.db'); print(db.execute("${statement}").fetchall()); db.commit(); db.close()`;

export const DATABASE: Workload = {
  name: 'A 100 MB SQLite file',
  setup: `import sqlite3
db = sqlite3.connect('shop.db'); db.execute('create table orders (id integer primary key, note)')
db.executemany('insert into orders (note) values (randomblob(1000))', [()] * 100_000); db.commit(); db.close()`,
  calls: times(4, (at) => [
    sql("insert into orders (note) values ('new')"),
    sql(`update orders set note = 'paid' where id = ${20_000 * at + 7}`),
    sql(`select note from orders where id = ${20_000 * at + 7}`),
  ]),
};

const PYTEST = `ran = subprocess.run([sys.executable, '-m', 'pytest', '-q', '--color=no', 'toolz'], env={**os.environ, 'PYTHONPATH': '${EXTRAS}'}, capture_output=True, text=True)
print(ran.stdout.splitlines()[-1].split(' in ')[0]); assert ' passed' in ran.stdout`;

export const PROJECT: Workload = {
  name: "toolz's tests, edit and run",
  setup: `import os, shutil, subprocess, sys; shutil.copytree('${EXTRAS}/toolz', 'toolz')\n${PYTEST}`,
  calls: times(3, (at) => [`with open('toolz/itertoolz.py', 'a') as file: file.write('EDIT = ${at}\\n')`, PYTEST]),
};

const FILES: Workload = {
  name: '3,000 small files',
  setup: 'import pathlib, shutil',
  calls: [
    "for n in range(3000): (folder := pathlib.Path(f'notes/{n % 30}')).mkdir(parents=True, exist_ok=True); (folder / f'{n}.txt').write_text(f'{n}\\n' * 50)",
    "print(sum(len(path.read_text()) for path in pathlib.Path('notes').glob('*/*')))",
    "for path in pathlib.Path('notes').glob('1?/*'): path.write_text(path.read_text() + 'seen')",
    "shutil.make_archive('notes', 'zip', 'notes');",
    "shutil.rmtree('notes')",
  ],
};

export const SNIPPETS: Workload = {
  name: 'Independent snippets',
  setup: 'pass',
  calls: times(40, (at) => [
    `print(sum(all(n % d for d in range(2, int(n ** .5) + 1)) for n in range(2, ${20_000 + at})))`,
    `import json; print(len(json.dumps([{'id': n, 'name': str(n)} for n in range(${10_000 + at})])))`,
    `import re, collections; print(collections.Counter(re.findall(r'\\w+', 'to be or not to be ' * ${5000 + at})).most_common(1))`,
    `from fractions import Fraction; print(float(sum(Fraction(1, n) for n in range(1, ${1500 + at}))))`,
    `import datetime; print(sum((datetime.date(2000, 1, 1) + datetime.timedelta(n)).weekday() == 4 for n in range(${20_000 + at})))`,
  ]),
  paced: 10,
};

export const WORKLOADS = [ANALYST, DATABASE, PROJECT, FILES, SNIPPETS];
