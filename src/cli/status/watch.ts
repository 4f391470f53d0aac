import type { KubeClient } from '../../kube/client.js';
import { systemClock } from '../../kube/clock.js';
import { Page, print } from '../inspect/page.js';
import { Follower } from './follow.js';
import { paced } from './pace.js';
import { renderStatus } from './render.js';
import type { StatusReport } from './report.js';

const TICK_MS = 1000;

const ENTER_SCREEN = '\x1b[?1049h\x1b[?25l\x1b[?7l';
const LEAVE_SCREEN = '\x1b[?7h\x1b[?25h\x1b[?1049l';
const [HOME, CLEAR_LINE, CLEAR_BELOW] = ['\x1b[H', '\x1b[2K', '\x1b[J'];

interface Display {
  show(report: StatusReport): void;
  close(): void;
}

/** Shows the status until the user interrupts, or the reader of a pipe leaves. */
export async function watchStatus(
  api: KubeClient,
  scope: { namespace: string | undefined; controllerNamespace: string },
  output: 'text' | 'json',
): Promise<void> {
  let display: Display | undefined;
  const reports = paced(() => display?.show(follower.report(Date.now())), systemClock);
  const showSoon = (): void => reports.request();
  const follower = new Follower(api, scope, showSoon);
  try {
    await follower.start();
    const ended = new Promise((resolve) => {
      process.once('SIGINT', resolve).once('SIGTERM', resolve).stdout.once('error', resolve);
    });
    const hasScreen = output === 'text' && process.stdout.isTTY && process.env.TERM !== 'dumb';
    display = hasScreen ? screen(showSoon) : stream(output);
    display.show(follower.report(Date.now()));
    await ended;
  } finally {
    display?.close();
    display = undefined;
    await follower.stop();
    reports.stop();
  }
}

/** Redraws in place, on the terminal's second screen. */
function screen(redraw: () => void): Display {
  const { stdout } = process;
  const ticker = setInterval(redraw, TICK_MS);
  const leave = (): void => void stdout.write(LEAVE_SCREEN);
  stdout.on('resize', redraw).write(ENTER_SCREEN);
  process.once('exit', leave);
  return {
    show(report) {
      const page = new Page();
      renderStatus(page, report);
      const hidden = page.lines.splice(Math.max(1, (stdout.rows || 24) - 2)).length;
      page.gap();
      const more = hidden > 0 ? `${hidden} more lines do not fit. ` : '';
      page.line({ text: `${report.time}  ${more}Ctrl-C ends the watch.`, tone: 'dim' });
      stdout.write(HOME + page.lines.map((line) => CLEAR_LINE + line).join('\n') + CLEAR_BELOW);
    },
    close() {
      clearInterval(ticker);
      process.off('exit', leave);
      leave();
    },
  };
}

/** Prints one report after another, whenever more than the time has changed. */
function stream(output: 'text' | 'json'): Display {
  const clocks = ['time', 'renewedAt', 'waitedSeconds'];
  let shown: string | undefined;
  return {
    show(report) {
      const content = JSON.stringify(report, (key, value: unknown) =>
        clocks.includes(key) ? undefined : value,
      );
      if (content === shown) return;
      print(report, output, (page) => {
        if (shown) page.line();
        page.line(`--- ${report.time}`);
        renderStatus(page, report);
      });
      shown = content;
    },
    close: () => undefined,
  };
}
