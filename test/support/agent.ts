import { Client, type ElicitResult, type Transport } from '@modelcontextprotocol/client';
import { Client as OlderClient } from '@modelcontextprotocol/sdk/client/index.js';
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { Ajv2020, type ValidateFunction } from 'ajv/dist/2020.js';
import { atEnd } from './cleanup.ts';

export type Era = 'modern' | 'older';
export const eras: Era[] = ['modern', 'older'];
export type Fields = Record<string, any>;

export interface ClientOptions {
  /** `modern` speaks 2026-07-28. `older` is the previous SDK line. */
  era?: Era;
  name?: string;
  /** It declares that it shows MCP Apps. */
  showsApps?: boolean;
  /** The person behind the client, if it can ask one. */
  person?: (question: string) => ElicitResult | Promise<ElicitResult>;
}

export interface CallOptions {
  signal?: AbortSignal;
  onprogress?: (progress: { message?: string }) => void;
}

const PATIENCE_MS = 600_000;
// On a busy machine a call could become a job. A test that wants one gives its own `wait_secs`.
const WAIT_SECS = 500;
const ajv = new Ajv2020({ strict: false });
const validators = new Map<string, ValidateFunction>();

/** A real MCP client. Every result is held to its tool's output schema, failures too. */
export class Agent {
  readonly client: Client;
  readonly #era: Era;
  readonly #defaults: Fields;
  #tools: Promise<{ tools: Fields[] }> | undefined;

  constructor(client: Client, era: Era, defaults: Fields = {}) {
    this.client = client;
    this.#era = era;
    this.#defaults = defaults;
  }

  static async over(
    transport: unknown,
    { era = 'modern', name = 'test', person, showsApps }: ClientOptions,
  ): Promise<Agent> {
    const extensions = { 'io.modelcontextprotocol/ui': { mimeTypes: ['text/html;profile=mcp-app'] } };
    const info = { name, version: '1' };
    const capabilities = { ...(person && { elicitation: {} }), ...(showsApps && { extensions }) };
    let client: Client;
    if (era === 'older') {
      const older = new OlderClient(info, { capabilities });
      if (person) older.setRequestHandler(ElicitRequestSchema, ({ params }) => person(params.message));
      client = older as unknown as Client;
    } else {
      client = new Client(info, { capabilities, versionNegotiation: { mode: { pin: '2026-07-28' } } });
      if (person) client.setRequestHandler('elicitation/create', ({ params }) => person(params.message));
    }
    await client.connect(transport as Transport, { timeout: PATIENCE_MS });
    atEnd(() => client.close());
    return new Agent(client, era);
  }

  /** The same client, with this session in every call that takes one. */
  in(session: string): Agent {
    const agent = new Agent(this.client, this.#era, { session });
    agent.#tools = this.#list();
    return agent;
  }

  /** The structured result, with the text in `text` and the image content in `pictures`. */
  async call(name: string, given: Fields = {}, options: CallOptions = {}): Promise<Fields> {
    const tool = (await this.#list()).tools.find((each) => each.name === name);
    const takes = tool?.inputSchema.properties ?? {};
    const patient = takes.wait_secs && name !== 'get_job' && !given.background;
    const params = {
      name,
      arguments: { ...(takes.session && this.#defaults), ...(patient && { wait_secs: WAIT_SECS }), ...given },
    };
    const settings = { timeout: PATIENCE_MS, ...options };
    const result = await (this.#era === 'older'
      ? (this.client as unknown as OlderClient).callTool(params, undefined, settings)
      : this.client.callTool(params, settings));
    const [{ text }, ...pictures] = result.content as [Fields, ...Fields[]];
    const fields = (result.structuredContent ?? {}) as Fields;
    if (tool?.outputSchema) {
      const validate = validators.get(name) ?? ajv.compile({ ...tool.outputSchema, additionalProperties: false });
      validators.set(name, validate);
      if (!validate(fields)) throw new Error(`${name} broke its schema: ${JSON.stringify(validate.errors)}`);
      if (result.isError === ['ok', 'running'].includes(fields.status)) throw new Error(`isError is wrong: ${text}`);
    }
    return { ...fields, text, pictures };
  }

  /** For a step that has to succeed. */
  async must(name: string, given: Fields = {}): Promise<Fields> {
    const result = await this.call(name, given);
    if (result.status !== 'ok') throw new Error(`${name} did not succeed:\n${result.text}`);
    return result;
  }

  python(code: string, more: Fields = {}, options?: CallOptions): Promise<Fields> {
    return this.call('execute_python', { code, ...more }, options);
  }

  shell(command: string, more: Fields = {}, options?: CallOptions): Promise<Fields> {
    return this.call('execute_shell', { command, confirm: true, ...more }, options);
  }

  /** Runs code that has to succeed, and gives its value as JSON. */
  async value(code: string, more: Fields = {}): Promise<any> {
    return (await this.must('execute_python', { code, confirm: true, ...more })).result_json;
  }

  async read(path: string): Promise<string> {
    return (await this.must('read_file', { path })).content;
  }

  write(path: string, content: string | Buffer): Promise<Fields> {
    const body =
      typeof content === 'string' ? { content } : { content: content.toString('base64'), encoding: 'base64' };
    return this.must('write_file', { path, confirm: true, ...body });
  }

  #list(): Promise<{ tools: Fields[] }> {
    this.#tools ??= this.client.listTools();
    return this.#tools;
  }
}
