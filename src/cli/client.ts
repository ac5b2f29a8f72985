import { request as httpRequest, type IncomingMessage } from 'node:http';
import type { RequestOptions } from 'node:https';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { type ErrorFields, isErrorCode, messageOf, PymcpError } from '../base/errors.ts';
import type { Core } from '../core/core.ts';
import { LOCAL } from '../policy/profile.ts';
import { loadSettings, type Settings } from '../policy/settings.ts';
import { sessionKey } from '../sandbox/registry.ts';
import { ownToken } from '../server/http/token-file.ts';
import { controlSocket } from '../sessions/control-socket.ts';
import { FolderRegistry } from '../sessions/folder-registry.ts';
import { withoutCredentials } from '../telemetry/secrets.ts';
import { withCore } from './local.ts';

export interface ServerOptions {
  mode?: string;
  port?: number;
  url?: string;
  principal?: string;
}

type Body = string | Buffer | Readable;

/** The routes of src/server/http/api.ts, on a server or a control socket. */
export class Client {
  /** This very process is the server, so the person who typed the command is the operator. */
  readonly own: boolean;
  readonly #base: URL;
  readonly #options: RequestOptions;
  readonly #send: typeof httpRequest;

  constructor(base: URL, options: RequestOptions, own = false, send = httpRequest) {
    this.own = own;
    this.#base = base;
    this.#options = options;
    this.#send = send;
  }

  /** Throws the server's own error, unless it answers 200. */
  async open(method: string, path: string, body?: Body, signal?: AbortSignal): Promise<IncomingMessage> {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const request = this.#send(new URL(path, this.#base), { ...this.#options, method, signal }, resolve);
      request.on('error', (error) => {
        const where = this.#options.socketPath ? 'that holds the session' : `at ${this.#base.origin}`;
        reject(
          new PymcpError(
            'engine_unavailable',
            `The server ${where} does not answer: ${messageOf(error)}`,
            'Check that the server is running, and that `--url` or `--port` is right.',
          ),
        );
      });
      if (!(body instanceof Readable)) return void request.end(body);
      body.on('error', (error) => {
        reject(error);
        request.destroy();
      });
      body.pipe(request);
    });
    if (response.statusCode === 200) return response;
    const answer = await text(response).catch(() => '');
    const { error } = (answer.startsWith('{') ? JSON.parse(answer) : {}) as { error?: ErrorFields };
    throw error
      ? errorOf(error)
      : new PymcpError('internal_error', `The server answered ${response.statusCode}.`, 'Check `--url`.');
  }

  async json<T>(method: string, path: string, body?: Body, signal?: AbortSignal): Promise<T> {
    return JSON.parse(await text(await this.open(method, path, body, signal))) as T;
  }
}

export function errorOf({ code, message, next_step }: ErrorFields): PymcpError {
  return new PymcpError(isErrorCode(code) ? code : 'internal_error', message, next_step);
}

/** Reaches the server that the options name, or else the one that has the lease of the session, or else is one itself. */
export async function withClient<T>(
  options: ServerOptions,
  session: string | undefined,
  use: (client: Client) => Promise<T>,
): Promise<T> {
  const settings = await loadSettings(process.env);
  if (options.url !== undefined || options.port !== undefined || options.mode === 'http' || options.mode === 'sse') {
    return use(await remote(options, settings));
  }
  const local = (server: string, own: boolean): Client =>
    new Client(new URL('http://control/'), { socketPath: controlSocket(settings.stateDir, server) }, own);
  const owner = options.principal ?? LOCAL;
  // Under Docker the state folder tells, which is quicker than starting a core.
  const holder = session && (await new FolderRegistry(settings.stateDir, '').holderOf(sessionKey(owner, session)));
  if (holder) return use(local(holder, false));
  return withCore(settings, async (core) => {
    const directory = await core.directory();
    const leased = session && (await directory.holderOf(owner, session));
    return use(leased && (await core.controlSockets()).has(leased) ? local(leased, false) : local(core.id, true));
  });
}

async function remote({ url, port = 3001 }: ServerOptions, settings: Settings): Promise<Client> {
  const address = url ?? `http://127.0.0.1:${port}`;
  if (!/^https?:\/\//i.test(address) || !URL.canParse(address)) {
    throw new PymcpError('invalid_argument', `--url ${withoutCredentials(address)} is not an http or https URL.`);
  }
  const base = new URL(address);
  base.pathname = base.pathname.replace(/(\/(mcp|sse))?\/*$/, '/');
  // The local server's token is not for other hosts.
  if (!settings.env.PYMCP_TOKEN && !['127.0.0.1', 'localhost', '[::1]'].includes(base.hostname)) {
    throw new PymcpError('unauthorized', `There is no token for ${base.host}.`, 'Set PYMCP_TOKEN.');
  }
  const headers = { authorization: `Bearer ${ownToken(settings)}` };
  if (base.protocol === 'http:') return new Client(base, { headers });
  const [{ request }, { rootCertificates }] = await Promise.all([import('node:https'), import('node:tls')]);
  const ca = settings.caCertificates ? [...rootCertificates, settings.caCertificates] : undefined;
  return new Client(base, { headers, ca }, false, request);
}

export function clientOn(socketPath: string): Client {
  return new Client(new URL('http://control/'), { socketPath });
}

/** The one that has the lease of the session. If none does, any that is running: a lease of the command's own would turn its calls away. */
export async function clientFor(core: Core, owner: string, session: string): Promise<Client> {
  const sockets = await core.controlSockets();
  const holder = await (await core.directory()).holderOf(owner, session);
  const socket = sockets.get(holder ?? [...sockets.keys()].find((id) => id !== core.id) ?? core.id);
  if (socket) return clientOn(socket);
  throw new PymcpError(
    'session_held',
    `A server on another machine or in another container has the session ${session} open.`,
    "Run this in that server's container.",
  );
}
