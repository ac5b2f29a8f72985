import { join } from 'node:path';
import type { Fields } from './agent.ts';
import { run } from './programs.ts';

/** A file of the cluster that test/kubernetes/cluster.sh has started. */
export function clusterFile(name: string): string {
  if (!process.env.CLUSTER) throw new Error('There is no cluster. Run `npm run test:kubernetes`.');
  return join(process.env.CLUSTER, name);
}

/** As the cluster's administrator. pymcp itself has only the role in deploy/. */
export function kubectl(...args: string[]): Promise<string> {
  return run('kubectl', ['--kubeconfig', clusterFile('admin.yaml'), ...args]);
}

export async function objects(kind: string, selector: string, ...more: string[]): Promise<Fields[]> {
  return JSON.parse(await kubectl('get', kind, '-l', selector, '-o', 'json', ...more)).items;
}

export async function removeClaimsOf(installation: string): Promise<void> {
  await kubectl('delete', 'pvc', '-l', `pymcp.installation=${installation}`, '--wait=false');
}

/** The address of the server that deploy/ runs, once it is ready. */
export async function deployedServer(): Promise<string> {
  await kubectl('rollout', 'status', 'deployment/pymcp', '--timeout=180s');
  const pods = await objects('pods', 'app.kubernetes.io/name=pymcp');
  return `http://${pods.find(({ metadata }) => !metadata.deletionTimestamp)?.status.podIP}:3001`;
}
