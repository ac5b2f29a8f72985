import { render } from 'preact';
import { host } from './card/host.ts';
import { Shown, type ShownFields } from './card/shown.tsx';
import './card/card.css';

const root = document.body.appendChild(document.createElement('main'));
const say = (text: string): void => render(<p class="output soft">{text}</p>, root);

say('Loading…');
host.addEventListener('toolcancelled', () => say('The call was cancelled.'));
host.addEventListener('toolresult', ({ structuredContent }) => {
  const result = structuredContent as (ShownFields & { error?: { message: string } }) | undefined;
  if (result?.files) render(<Shown {...result} />, root);
  else say(result?.error?.message ?? 'The client gave this card no result.');
});
host.connect().then(
  () => dispatchEvent(new Event('themechange')),
  () => say('This card works only in a client that shows MCP Apps.'),
);
