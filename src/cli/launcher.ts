import { PymcpError } from '../base/errors.ts';
import { Launcher } from '../launcher/service.ts';
import { createLog } from '../telemetry/log.ts';
import { Secrets } from '../telemetry/secrets.ts';
import { tuneForTransfers } from './tune.ts';

export async function main(): Promise<undefined> {
  const { PYMCP_LAUNCHER: socket } = process.env;
  if (!socket) throw new PymcpError('invalid_setting', 'PYMCP_LAUNCHER has to name the socket to listen on.');
  const log = createLog('info', new Secrets());
  tuneForTransfers();
  await Launcher.listen(socket, process.env, log);
  log.info('Listening.', { socket });
  await new Promise((resolve) => process.once('SIGTERM', resolve).once('SIGINT', resolve));
}
