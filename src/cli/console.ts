import { createInterface } from 'node:readline';
import { PymcpError } from '../base/errors.ts';
import { loadSettings } from '../policy/settings.ts';
import { serveDesktopConsole } from '../server/console/desktop.ts';
import { controlSocket, liveServers } from '../sessions/control-socket.ts';
import { say } from '../setup/terminal.ts';
import { clientOn } from './client.ts';
import { withCore } from './local.ts';

/** A session that the console had to start for a look is soon free for its own client again. */
const IDLE_SECS = 15;

export async function main({ port, link: principal }: { port: number; link?: string }): Promise<undefined> {
  const settings = await loadSettings(process.env);
  if (principal !== undefined)
    return void process.stdout.write(`${await linkToServer(settings.stateDir, principal)}\n`);
  const own = {
    ...settings,
    sessions: { ...settings.sessions, idle_secs: IDLE_SECS },
    http: { ...settings.http, public_url: undefined },
  };
  await withCore(own, async (core) => {
    const newLink = await serveDesktopConsole(core, port);
    const print = (): void => void process.stdout.write(`${newLink()}\n`);
    say('open this link, which works once. Enter prints another, and Ctrl-C ends the console.');
    print();
    createInterface({ input: process.stdin, terminal: false }).on('line', print);
    await new Promise((resolve) => ['SIGINT', 'SIGTERM', 'SIGHUP'].map((signal) => process.once(signal, resolve)));
  });
}

async function linkToServer(stateDir: string, principal: string): Promise<string> {
  for (const server of await liveServers(stateDir)) {
    const path = `api/console-links?principal=${encodeURIComponent(principal)}`;
    const { link } = await clientOn(controlSocket(stateDir, server)).json<{ link?: string }>('POST', path);
    if (link) return link;
  }
  throw new PymcpError(
    'not_found',
    'No HTTP server is running with this state folder.',
    'Start one, or leave out `--link`.',
  );
}
