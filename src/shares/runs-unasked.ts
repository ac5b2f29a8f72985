import { folded } from './paths.ts';

const RUN_UNASKED = new RegExp(
  `(^|/)(${[
    // Shells, editors and agents, when they open the folder.
    String.raw`\.envrc|\.(bash|zsh|vim|ex)rc|\.(z|bash_)?profile|\.?mise(\.local)?\.toml|\.nvim\.lua|\.dir-locals\.el`,
    String.raw`\.(vscode|idea|devcontainer|zed|claude|cursor|gemini|codex)/.*|\.mcp\.json|[^/]*\.code-workspace`,
    // git, and what a push starts. A folder with a HEAD can pass for a repository, with settings of its own.
    String.raw`\.(husky|githooks|github/workflows|circleci)/.*|\.pre-commit-config\.yaml|\.?lefthook\.ya?ml`,
    String.raw`\.gitattributes|\.gitmodules|\.gitlab-ci\.yml|head`,
    // Interpreters and their tools, before any test or build is asked for.
    String.raw`conftest\.py|(site|user)customize\.py|setup\.py|[^/]*\.pth|package\.json|\.npmrc|build\.rs|\.cargo/.*`,
  ].join('|')})$`,
);

/** Whether a program of the host may run the file, or do what it says, without being asked to. */
export function mayRunUnasked(path: string): boolean {
  return RUN_UNASKED.test(path.split('/').map(folded).join('/'));
}
