// The chat's side of a card: the official AppBridge, with the policy that the specification has a host apply.
import { AppBridge, PostMessageTransport } from '@modelcontextprotocol/ext-apps/app-bridge';

const POLICY =
  "default-src 'none'; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; media-src 'self' data:; connect-src 'none'; frame-src 'none'";

window.showCard = async (html, input, result) => {
  document.querySelector('iframe')?.remove();
  const frame = Object.assign(document.createElement('iframe'), { title: 'Card', style: 'width: 100%; border: 0' });
  frame.sandbox = 'allow-scripts';
  document.body.append(frame);
  const abilities = { serverTools: {}, downloadFile: {} };
  const bridge = new AppBridge(null, { name: 'chat', version: '1' }, abilities, { hostContext: { theme: 'light' } });
  bridge.oncalltool = (params) => window.callTool(params);
  bridge.ondownloadfile = async ({ contents }) => ((window.saved = contents[0].resource), {});
  bridge.addEventListener('sizechange', ({ height }) => (frame.height = height));
  bridge.addEventListener(
    'initialized',
    () => void bridge.sendToolInput({ arguments: input }).then(() => bridge.sendToolResult(result)),
  );
  await bridge.connect(new PostMessageTransport(frame.contentWindow, frame.contentWindow));
  frame.srcdoc = html.replace('<meta', `<meta http-equiv="content-security-policy" content="${POLICY}"><meta`);
  window.bridge = bridge;
};
