import type { JSX } from 'preact';
import { useEffect, useMemo, useRef } from 'preact/hooks';

// No script of a sandbox's runs in a card. Only a figure's data is taken, and our own plotly draws that in a frame.

/** Set by scripts/build.js: plotly's source, compressed and in base64. */
declare const PLOTLY: string;

interface Figure {
  data: unknown;
  layout: { height?: number; template?: { layout?: object } };
  frames?: unknown;
}

const FRAME = `<!doctype html><html lang="en"><title>Chart</title><body style="margin:0"><div id="chart" style="height:100vh"></div><${'script'}>
onmessage = ({ source, data: { library, figure } }) => {
  if (source !== parent) return;
  if (!window.Plotly) document.head.append(Object.assign(document.createElement('script'), { text: library }));
  Plotly.newPlot('chart', figure).catch((error) => (document.body.textContent = 'This chart cannot be drawn here. Save it to see it. ' + error));
};
</${'script'}>`;
const CONFIG = { responsive: true, displaylogo: false, modeBarButtonsToRemove: ['toImage'] };
const AXIS = { gridcolor: '#32383f', zerolinecolor: '#32383f', automargin: true };
const DARK = {
  paper_bgcolor: '#1c2024',
  plot_bgcolor: '#14171a',
  font: { color: '#e6e8ea' },
  xaxis: AXIS,
  yaxis: AXIS,
};
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}]/g;

let library: Promise<string> | undefined;

/** `call` is the script that plotly wrote to draw the figure. */
export function Chart({ call }: { call: string }): JSX.Element {
  const [frame, figure] = [useRef<HTMLIFrameElement>(null), useMemo(() => figureOf(call), [call])];
  const draw = async (): Promise<void> => {
    if (!figure) return;
    const packed = new Blob([Uint8Array.from(atob(PLOTLY), (char) => char.charCodeAt(0))]);
    library ??= new Response(packed.stream().pipeThrough(new DecompressionStream('gzip'))).text();
    const { template } = figure.layout;
    const isDark = document.documentElement.dataset.theme === 'dark';
    const layout = {
      ...figure.layout,
      width: undefined,
      template: { ...template, layout: { ...template?.layout, ...(isDark && DARK) } },
    };
    frame.current?.contentWindow?.postMessage(
      { library: await library, figure: { ...figure, layout, config: CONFIG } },
      '*',
    );
  };
  useEffect(() => {
    let theme = document.documentElement.dataset.theme;
    const redraw = (): void => {
      if (theme !== (theme = document.documentElement.dataset.theme)) void draw();
    };
    addEventListener('themechange', redraw);
    return () => removeEventListener('themechange', redraw);
  }, [figure]);
  if (!figure)
    return <p class="output soft">This chart is made by a script, which does not run here. Save it to see it.</p>;
  const height = Math.min(2000, Number(figure.layout.height) || 420);
  return (
    <iframe
      ref={frame}
      title="Chart"
      sandbox="allow-scripts"
      srcdoc={FRAME}
      height={height}
      onLoad={() => void draw()}
    />
  );
}

function figureOf(call: string): Figure | undefined {
  try {
    const [data, layout] = valuesIn(call, 2);
    const [frames] = call.includes('Plotly.addFrames(')
      ? valuesIn(call.slice(call.indexOf('Plotly.addFrames(')), 1)
      : [];
    return Array.isArray(data) && layout ? { data, layout, frames } : undefined;
  } catch {
    return undefined;
  }
}

/** The first lists and objects in a script, which have to be JSON. */
function valuesIn(script: string, count: number): object[] {
  const values: object[] = [];
  let [depth, start] = [0, 0];
  for (const { 0: token, index } of script.matchAll(TOKEN)) {
    if ('[{'.includes(token) && depth++ === 0) start = index;
    if (']}'.includes(token) && --depth === 0) values.push(JSON.parse(script.slice(start, index + 1)) as object);
    if (values.length === count) break;
  }
  return values;
}
