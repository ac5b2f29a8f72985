import type { Share } from '../policy/profile.ts';
import type { Limits } from '../policy/schema.ts';

/** The port that a back end implements. Nothing above it knows what a container is. */
export interface Backend {
  createVolume(name: string): Promise<void>;
  hasVolume(name: string): Promise<boolean>;
  /** This installation's volumes. */
  listVolumes(): Promise<Volume[]>;
  removeVolume(name: string): Promise<void>;
  /** Replaces a container that is still on the volume: the caller holds its session. */
  start(spec: SandboxSpec, listener: ContainerListener): Promise<Container>;
  /** Removes this installation's containers whose server has gone. */
  removeOrphans(isAlive: (server: string) => Promise<boolean>): Promise<void>;
  /** Throws the error that `start` would, if the engine or the image is missing. */
  describe(image?: string): Promise<BackendFacts>;
}

export interface Volume {
  name: string;
  inUse: boolean;
  /** The server that made it. */
  server: string;
}

export interface SandboxSpec {
  volume: string;
  image: string;
  command: string[];
  limits: Limits;
  shares: Share[];
}

export interface ContainerListener {
  onStdout(chunk: Buffer): void;
  onStderr(chunk: Buffer): void;
  onClose(): void;
}

export interface Container {
  /** Changes when the image's content does. */
  readonly imageId: string;
  write(bytes: Buffer): void;
  /** Resolves when the container is gone and its volume is free. */
  remove(): Promise<void>;
  /** Whether the kernel has killed anything in it for want of memory since that time, in milliseconds. */
  ranOutOfMemory(since: number): Promise<boolean>;
}

export interface BackendFacts {
  engine: string;
  runtime: string;
  /** Absent where the runtime does not tell. */
  runtimeVersion: string | undefined;
  memoryBytes: number;
}
