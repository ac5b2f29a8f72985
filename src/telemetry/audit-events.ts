/** The kinds of line in the audit log. The console's page imports this too, so it imports nothing. */
export const auditEvents = [
  'call',
  'confirmation',
  'install',
  'transfer',
  'login',
  'egress',
  'secret',
  'mcp',
  'expiry',
  'access',
  'policy',
] as const;
