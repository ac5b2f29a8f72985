import type { z } from 'zod';
import type { Approver } from '../core/approval/approver.ts';
import { policySchema } from '../policy/schema.ts';
import { loadSettings } from '../policy/settings.ts';
import { createCore } from '../server/create-core.ts';
import { type McpHandler, type McpHandlerOptions, mount, type Mounted } from '../server/http/mounted.ts';
import { type PymcpSession, sessionOf } from './session.ts';

export interface PymcpOptions {
  /** A preset, the path of a policy file, or what such a file would hold. Default: PYMCP_POLICY, or `default`. */
  policy?: string | z.input<typeof policySchema>;
  /** Asks a person, where the policy wants one. Without it, such calls fail. */
  approver?: Approver;
  /** Where the PYMCP_* settings are read. Default: `process.env`. */
  env?: Record<string, string | undefined>;
}

export interface Pymcp {
  /** It is made by its first call, and is the same that MCP clients and the command line know by that name. */
  session(name?: string): PymcpSession;
  /** Serves MCP over Streamable HTTP, at whatever path it is given requests for. */
  mcpHandler(options?: McpHandlerOptions): McpHandler;
  /** Ends every sandbox and job. Files stay. */
  close(): Promise<void>;
}

/** Rejects with a PymcpError if a setting is wrong. From then on, failures are results. */
export async function createPymcp({ policy, approver, env = process.env }: PymcpOptions = {}): Promise<Pymcp> {
  const core = createCore(await loadSettings({ ...env, PYMCP_LOG_LEVEL: env.PYMCP_LOG_LEVEL || 'warn' }, { policy }));
  const mounted: Mounted[] = [];
  core.warm();
  return {
    session: (name = 'default') => sessionOf(core, name, approver),
    mcpHandler(options = {}) {
      const each = mount(core, options);
      mounted.push(each);
      return each.handler;
    },
    async close() {
      await core.close();
      await Promise.all(mounted.map((each) => each.close()));
    },
  };
}
