import type { Profile } from '../policy/profile.ts';

const OWN_SESSION =
  'At the start of each conversation pass `session: "new"`, and from then on the session name that came back, so that conversations do not mix.';
const CHAT_SESSION = 'This chat has a session of its own, so leave `session` out.';

/** What the model is told once, beside the tools. */
export function instructionsFor({ hasChats }: Profile): string {
  return (
    `Runs Python in a gVisor sandbox. ${hasChats ? CHAT_SESSION : OWN_SESSION} Files are in /workspace and last for weeks. So do variables, ` +
    "unless a notice says otherwise. You cannot read the user's disk, except for the shared folders that list_directory names. Call request_upload to get other files. " +
    'Before a risky step use `dry_run`; after a bad one, undo. Pass `confirm` only for what the user wants destroyed. Hand results over with export_file.'
  );
}
