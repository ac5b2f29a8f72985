export interface Launch {
  command: string;
  args: string[];
  env?: Record<string, string>;
}
