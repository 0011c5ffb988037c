// Progress and messages on one stream: a bar on a terminal, a plain line every 30 s in a log.
import type { Progress } from '../io/control.js';
import { countOf, formatCount } from '../io/counts.js';
import { formatDuration, formatRate } from './format.js';

const BAR_WIDTH = 20;
const TERMINAL_INTERVAL_MS = 200;
const LOG_INTERVAL_MS = 30_000;
const MAX_BACKLOG_CHARACTERS = 1 << 20;
const CLEAR_LINE = '\r\x1b[K';

export class ProgressView {
  /** The rate counts from the first report, which holds what earlier runs did. */
  private first: { count: number; ms: number; unit: string } | undefined;
  private latest: Progress | undefined;
  private timer: NodeJS.Timeout | undefined;
  private isDrawn = false;
  private skipped = 0;

  constructor(private readonly stream: NodeJS.WriteStream) {}

  update(progress: Progress): void {
    const { unit, done, failed } = progress;
    if (this.first?.unit !== unit) this.first = { count: done + failed, ms: performance.now(), unit };
    this.latest = progress;
    this.timer ??= setInterval(() => this.draw(), this.stream.isTTY ? TERMINAL_INTERVAL_MS : LOG_INTERVAL_MS).unref();
  }

  /** Prints it, unless the stream's reader is so far behind that memory would fill up. */
  notice(message: string): void {
    if (this.stream.writableLength > MAX_BACKLOG_CHARACTERS) this.skipped++;
    else this.print(message);
  }

  print(message: string): void {
    this.erase();
    if (this.skipped > 0)
      this.stream.write(`(${countOf(this.skipped, 'lines')} left out, since they were not read in time)\n`);
    this.skipped = 0;
    this.stream.write(`${message}\n`);
  }

  close(): void {
    clearInterval(this.timer);
    this.timer = undefined;
    this.erase();
  }

  private erase(): void {
    if (this.isDrawn) this.stream.write(CLEAR_LINE);
    this.isDrawn = false;
  }

  private draw(): void {
    const { unit, done, failed, total, detail } = this.latest!;
    const rate = (done + failed - this.first!.count) / ((performance.now() - this.first!.ms) / 1000);
    const line = [
      `${formatCount(done)}${total === undefined ? '' : ` of ${formatCount(total)}`} ${unit}`,
      failed > 0 && `${formatCount(failed)} failed`,
      rate > 0 && `${formatRate(rate)}/s`,
      rate > 0 && total !== undefined && `${formatDuration((total - done - failed) / rate)} left`,
      detail,
    ]
      .filter(Boolean)
      .join(', ');
    if (!this.stream.isTTY) return this.print(line);
    const filled = total ? Math.min(BAR_WIDTH, Math.floor((BAR_WIDTH * (done + failed)) / total)) : 0;
    const bar = total ? `[${'#'.repeat(filled).padEnd(BAR_WIDTH, '.')}] ` : '';
    this.stream.write(CLEAR_LINE + (bar + line).slice(0, (this.stream.columns || 80) - 1));
    this.isDrawn = true;
  }
}
