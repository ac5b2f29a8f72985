export { PymcpError } from './base/errors.ts';
export type { ApprovalRequest, Approver } from './core/approval/approver.ts';
export type { Outcome, Picture, Result } from './core/outcome.ts';
export { createPymcp, type Pymcp, type PymcpOptions } from './library/pymcp.ts';
export type { CallOptions, PymcpSession } from './library/session.ts';
export type { McpHandler, McpHandlerOptions } from './server/http/mounted.ts';
