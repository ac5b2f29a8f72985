import { join } from 'node:path';
import type { Page } from 'playwright-core';
import { expect } from 'vitest';
import type { Agent } from './agent.ts';
import { newPage, shows } from './browser.ts';
import { cached, pythonWith, run } from './programs.ts';

const typing = (label: string) => async (page: Page) => {
  await page.getByLabel(label).fill('Ann');
  await page.getByLabel(label).press('Enter');
};

/** Each greets a name that is typed into it, by a trip to its Python. None is told of the proxy. */
export const APPS = {
  flask: {
    source: `import flask
app = flask.Flask(__name__); app.secret_key = 'k'
@app.route('/', methods=['GET', 'POST'])
def home():
    if flask.request.method == 'POST':
        flask.session['name'] = flask.request.form['name']
        return flask.redirect(flask.url_for('home', _external=True))
    return f"<form method=post><label>Name <input name=name></label></form><p>Hello, {flask.session.get('name')}!"
app.run(port=8000)`,
    use: typing('Name'),
  },
  streamlit: {
    source: `import streamlit as st
st.write(f"Hello, {st.text_input('Name')}!")`,
    args: ['-m', 'streamlit', 'run', '--server.port=8000', '--server.headless=true'],
    use: typing('Name'),
  },
  gradio: {
    source: `import gradio as gr
with gr.Blocks() as app:
    name = gr.Textbox(label='Name')
    name.submit(lambda name: f'Hello, {name}!', name, gr.Markdown())
app.launch(server_port=8000)`,
    use: typing('Name'),
  },
  dash: {
    source: `from dash import Dash, Input, Output, dcc, html
app = Dash(__name__)
app.layout = [html.Label(['Name', dcc.Input(id='name')]), html.P(id='out')]
app.callback(Output('out', 'children'), Input('name', 'value'))(lambda name: f'Hello, {name}!')
app.run(port=8000)`,
    use: typing('Name'),
  },
};

/** A folder with their wheels, for a test that has no way to an index. */
export function wheelsOfApps(): Promise<string> {
  const forImage = ['--python-version=3.13', '--only-binary=:all:'];
  return cached('app-wheels', async (folder) =>
    run(join(await pythonWith('pip', ['pip']), 'pip'), [
      'download',
      '-q',
      '-d',
      folder,
      ...forImage,
      ...Object.keys(APPS),
      // Gradio needs it on Python 3.13, and pip reads such conditions for the Python that runs pip.
      'audioop-lts==0.2.2',
    ]),
  );
}

/** Leaves it running, and waits until it listens on port 8000. */
export async function startApp(agent: Agent, source: string, args: string[] = []): Promise<void> {
  await agent.write('app.py', source);
  await agent.value(`import socket, subprocess, sys, time
app = subprocess.Popen([sys.executable, *${JSON.stringify(args)}, 'app.py'], stdout=open('/tmp/log', 'w'), stderr=subprocess.STDOUT)
while socket.socket().connect_ex(('127.0.0.1', 8000)):
    assert app.poll() is None, open('/tmp/log').read()
    time.sleep(0.2)`);
}

export async function expectAppWorks(agent: Agent, name: keyof typeof APPS): Promise<void> {
  const app = APPS[name];
  await agent.must('install_packages', { packages: [name], confirm: true });
  await startApp(agent, app.source, 'args' in app ? app.args : []);
  const page = await newPage({ ignoreHTTPSErrors: true });
  page.setDefaultTimeout(120_000);
  await page.goto((await agent.must('open_preview', { port: 8000, confirm: true })).url);
  await app.use(page);
  await shows(page, 'Hello, Ann!');
  expect(new URL(page.url()).pathname).toBe('/');
  await page.close();
  await agent.must('delete_session', { confirm: true });
}
