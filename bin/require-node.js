// Ends the process with one sentence on a Node that is too old. Its syntax is that of Ubuntu 22.04's Node 12.
const [major, minor] = process.versions.node.split('.').map(Number);

if (major < 20 || (major === 20 && minor < 19)) {
  console.error(`pymcp needs Node 20.19 or later, and this is ${process.versions.node}: install one from nodejs.org.`);
  process.exit(1);
}
