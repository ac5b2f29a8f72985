import { availableParallelism } from 'node:os';
import type { Share } from '../policy/profile.ts';
import type { Limits, SandboxLimits } from '../policy/schema.ts';
import type { Registry } from './registry.ts';

export const INSTALLATION_LABEL = 'pymcp.installation';
export const SERVER_LABEL = 'pymcp.server';
/** How many sandboxes are worth starting at once, where that is work for this machine. */
export const LOCAL_STARTS = Math.max(4, availableParallelism());

/** The port that a back end implements. Nothing above it knows what a container is. */
export interface Backend {
  /** For a back end that keeps the index itself. Otherwise it is in the state folder. */
  readonly registry?: Registry;
  /** How many sandboxes are worth starting at once. */
  readonly concurrentStarts: number;
  createVolume(name: string, limits: Limits): Promise<void>;
  hasVolume(name: string): Promise<boolean>;
  /** This installation's volumes. */
  listVolumes(): Promise<Volume[]>;
  removeVolume(name: string): Promise<void>;
  /** Replaces a container that is still on the volume: the caller has the lease of its session. */
  start(spec: SandboxSpec, listener: ContainerListener): Promise<Container>;
  /** Removes this installation's containers whose server has gone. */
  removeOrphans(isAlive: (server: string) => Promise<boolean>): Promise<void>;
  /** Throws the error that `start` would, if the engine or the image is missing. */
  describe(image?: string): Promise<BackendFacts>;
  close?(): Promise<void>;
}

export interface Volume {
  name: string;
  inUse: boolean;
  /** The server that made it. */
  server: string;
}

export interface SandboxSpec {
  volume: string;
  /** No sandbox has run on the volume yet. */
  isNew?: boolean;
  image: string;
  limits: SandboxLimits;
  shares: Share[];
  /** The supervisor has to put allowed addresses on its loopback device. */
  addsAddresses?: boolean;
  /** The supervisor has to cover credentials in the shares. */
  hides?: boolean;
}

export interface ContainerListener {
  onStdout(chunk: Buffer): void;
  onStderr(chunk: Buffer): void;
  /** `cause` is a sentence, where the back end knows one. */
  onClose(cause?: string): void;
}

export interface Container {
  /** Changes when the image's content does. */
  readonly imageId: string;
  /** The parts go out together. */
  write(parts: Buffer[]): void;
  /** Resolves when the container is gone and its volume is free. */
  remove(): Promise<void>;
  /** Whether anything in it has been killed for want of memory since that time. Undefined if there is no telling. */
  ranOutOfMemory(since: number): Promise<boolean | undefined>;
}

export interface BackendFacts {
  engine: string;
  runtime: string;
  /** Absent where the runtime does not tell. */
  runtimeVersion?: string;
  /** Absent for a cluster. */
  memoryBytes?: number;
  /** Set-up made it from the files of another release. */
  engineOutdated?: boolean;
  imageOutdated?: boolean;
}

/** os.cpu_count() does not follow the CPU limit, and these libraries would start a thread for each core of the host. */
export function threadVariables(cpus: number): [name: string, value: string][] {
  const names = [
    'OMP_NUM_THREADS',
    'OPENBLAS_NUM_THREADS',
    'MKL_NUM_THREADS',
    'POLARS_MAX_THREADS',
    'RAYON_NUM_THREADS',
  ];
  return names.map((name) => [name, `${Math.ceil(cpus)}`]);
}
