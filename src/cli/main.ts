import { type Command, CommanderError, InvalidArgumentError, Option, program } from 'commander';
import { asPymcpError, PymcpError } from '../base/errors.ts';
import { version } from '../base/package.ts';
import { printableLines } from '../base/text.ts';
import { DESKTOP_CONSOLE_PORT } from '../policy/people.ts';
import { NAME, NAME_RULE } from '../policy/schema.ts';
import { say } from '../setup/terminal.ts';
import { auditEvents } from '../telemetry/audit-events.ts';

/** What `run` and `exec` exit with when the fault is not the program's. */
const OWN_FAILURE = 125;

const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

function between(min: number, max: number): (text: string) => number {
  return (text) => {
    if (/^\d+(\.\d+)?$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`Give a number from ${min} to ${max}.`);
  };
}

function name(text: string): string {
  if (NAME.test(text)) return text;
  throw new InvalidArgumentError(`For a name, ${NAME_RULE}.`);
}

function mode(about: string, ...more: string[]): Option {
  return new Option('--mode <mode>', about).choices(['stdio', 'http', 'sse', ...more]);
}

function withServer(command: Command, ...modes: string[]): Command {
  return command
    .addOption(mode('stdio works on this machine; http and sse go through a running server', ...modes))
    .option('--port <port>', "that server's port (default: 3001)", between(1, 65_535))
    .option('--url <url>', "that server's address; PYMCP_TOKEN is its token");
}

function withRunOptions(command: Command): Command {
  return withServer(command, 'warmup')
    .argument('[args...]', "the program's arguments, after --")
    .option('--requirements <file>', 'install these first')
    .option('--pythonpath <dir>', 'a folder to import from (repeatable)', collect)
    .option('--session <name>', "use this session's files and packages; without it, nothing is kept", name)
    .option('--environment <name>', 'for a new session', name)
    .option('--timeout <secs>', 'stop the program after this long', between(1, 86_400))
    .option('--dry-run', 'run it on a private copy, and report what it would change')
    .option('--json', 'print the execution as JSON');
}

/** A subcommand's module is loaded only when it runs. Its function returns the exit code. */
function loading<A extends unknown[]>(
  load: () => Promise<{ main: (...args: A) => Promise<number | undefined> }>,
): (...args: A) => Promise<void> {
  return async (...args) => {
    process.exitCode = (await (await load()).main(...args)) ?? 0;
  };
}

program
  .name('pymcp')
  .description("An MCP server that runs an agent's Python in gVisor.")
  .version(version)
  .exitOverride();
program
  .command('serve')
  .description('start the MCP server')
  .addOption(mode('the transport; sse serves http too').default('stdio'))
  .option('--host <host>', 'the address to listen on', '127.0.0.1')
  .option('--port <port>', 'the port to listen on', between(0, 65_535), 3001)
  .option('--session <name>', 'the default session', name)
  .option('--share <dir>', 'show a folder, read-only, at /mnt/<its name> (repeatable)', collect)
  .option('--writable <dir>', 'a share to which apply_changes may write (repeatable)', collect)
  .option('--hide-secrets', 'hide the credentials in shares from code (the default)')
  .option('--no-hide-secrets', 'let code read the credentials in a share')
  .option('--outbox <dir>', 'where export_file puts results')
  .option('--allow-host <host>', 'also let code reach this host, or host:port (repeatable)', collect)
  .action(loading(() => import('./serve.ts')));
program
  .command('launcher')
  .description("hold the engine's socket for a server, as the compose stack does")
  .action(loading(() => import('./launcher.ts')));
withRunOptions(
  program
    .command('run')
    .description('run a Python file in the sandbox')
    .argument('[file]', 'the script, or - for stdin'),
).action(loading(() => import('./run.ts')));
withRunOptions(
  program.command('exec').description('run Python code in the sandbox').argument('[code]', 'the code'),
).action(loading(() => import('./exec.ts')));
program
  .command('setup')
  .description('find or install an engine with gVisor, and build the image')
  .option('--yes', 'agree to what it will install')
  .option('--runsc <path>', "the runsc to install, or `latest` for gVisor's current release")
  .option('--packages <names...>', 'add these to the default image; `none` removes them')
  .option('--apt <names...>', 'add these Debian packages to it; `none` removes them')
  .option('--full', 'also build the environment `full`, with compilers and programs for documents and films')
  .option('--python <version>', 'also build an environment with that CPython: 3.12 gives `py3.12`')
  .action(loading(() => import('./setup.ts')));
program
  .command('warmup')
  .description('pull or load the images, and run a trivial program')
  .action(loading(() => import('./warmup.ts')));
program
  .command('doctor')
  .description('check each step from the engine to running code')
  .option('--json', 'print JSON')
  .option('--share <dir>', 'also look for credentials in this folder (repeatable)', collect)
  .action(loading(() => import('./doctor.ts')));
program
  .command('config')
  .description("print a client's configuration")
  .argument('<client>', 'claude-desktop, claude-code, cursor, vscode, codex or gemini')
  .option('--write', "merge it into the client's file, after a backup")
  .option('--share <dir>', 'as for serve (repeatable)', collect)
  .option('--writable <dir>', 'as for serve (repeatable)', collect)
  .option('--hide-secrets', 'as for serve')
  .option('--no-hide-secrets', 'as for serve')
  .option('--outbox <dir>', 'as for serve')
  .option('--allow-host <host>', 'as for serve (repeatable)', collect)
  .action(loading(() => import('./config.ts')));
withServer(program.command('cp').description('copy files and folders into or out of a session'))
  .argument('<source>', 'PATH or SESSION:PATH')
  .argument('<destination>', 'SESSION:PATH or PATH')
  .option('--dry-run', 'only list the files that it would make and replace')
  .action(loading(() => import('./cp.ts')));

withServer(
  program.command('diff').description('print what a session has changed in an import or upload, for `git apply`'),
)
  .argument('<path>', 'SESSION:PATH')
  .option('--commits', 'print its commits instead, for `git am`')
  .action(loading(() => import('./diff.ts')));

withServer(program.command('apply').description('write what a session has changed in an import to its folder'))
  .argument('<path>', 'SESSION:PATH')
  .option('--revert', 'take the last applied changes back')
  .option('--dry-run', 'only say what it would do')
  .action(loading(() => import('./apply.ts')));
withServer(program.command('sessions').description('list, stop or delete sessions'))
  .argument('[action]', 'stop or delete; without it, they are listed')
  .argument('[names...]', 'the sessions')
  .option('--principal <name>', "another principal's, for an operator")
  .option('--json', 'print JSON')
  .action(loading(() => import('./sessions.ts')));
program
  .command('audit')
  .description('search the audit log, and print JSON lines, oldest first')
  .argument('[text]', 'only lines that hold each word or "quoted phrase", in any letter case')
  .option('--person <name>', 'only what this person did or decided, and what others did to their sessions')
  .option('--principal <name>', "only this principal's")
  .option('--session <name>', "only this session's")
  .option('--tool <name>', "only this tool's")
  .option('--event <kind>', `${auditEvents.slice(0, -1).join(', ')} or ${auditEvents.at(-1)}`)
  .option('--outcome <word>', 'such as ok, failed or refused')
  .option('--since <time>', 'ISO 8601, or a span such as 30m, 12h or 7d')
  .option('--until <time>', 'the same, for the end')
  .option('--limit <count>', 'only the latest', between(1, 1e9))
  .option('--verify', 'check the hash chain in place of searching, and print its head')
  .option('--head <hash>', 'with --verify: a hash from the copy on stderr, which the audit log must still have')
  .action(loading(() => import('./audit.ts')));

program
  .command('console')
  .description("serve the console for this machine's sessions, and print a link that signs in")
  .option('--port <port>', 'the port on loopback', between(0, 65_535), DESKTOP_CONSOLE_PORT)
  .option('--link <principal>', "only print such a link to the running HTTP server's console")
  .action(loading(() => import('./console.ts')));

program
  .command('backup')
  .description('write every session and the audit log to one archive')
  .argument('<file>', 'the archive, or - for stdout')
  .action(loading(async () => ({ main: (await import('./backup.ts')).backup })));

program
  .command('restore')
  .description('bring sessions and the audit log back from a backup')
  .argument('<file>', 'the archive, or - for stdin')
  .option('--session <name>', 'only sessions of this name', name)
  .option('--principal <name>', "only this principal's")
  .option('--overwrite', 'replace sessions that exist')
  .action(loading(async () => ({ main: (await import('./backup.ts')).restore })));
program
  .command('token')
  .description("print the local HTTP server's token")
  .option('--new <principal>', 'make one instead, and print the line with its hash for the token file')
  .action(loading(() => import('./token.ts')));

try {
  await program.parseAsync();
} catch (error) {
  const isProgram = ['run', 'exec'].includes(process.argv[2] ?? '');
  if (error instanceof PymcpError) say(`${printableLines(error.message)}\n${error.nextStep}`);
  else if (!(error instanceof CommanderError)) say(printableLines(asPymcpError(error).message));
  process.exitCode = error instanceof CommanderError && error.exitCode === 0 ? 0 : isProgram ? OWN_FAILURE : 1;
}
// An open stdin or a timer of a library must not keep the process, and a pipe must not lose its last bytes.
await Promise.all(
  [process.stdout, process.stderr].map(
    (stream) => new Promise((resolve) => stream.on('error', resolve).write('', resolve)),
  ),
);
process.exit();
