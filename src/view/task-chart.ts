// Tasks over time: a row for each rank, and a bar for each of its runs.
import { COLOURS, Drawing } from './canvas.js';
import { formatDuration } from './format.js';

const OUTCOMES = { done: '#2da44e', running: COLOURS.ours, stopped: '#d4a72c', failed: COLOURS.bad };
const LEGEND = { done: 'done', running: 'running', stopped: 'ended early, and was run again', failed: 'failed' };

interface ChartedTask {
  rank: number;
  /** Milliseconds since 1970. */
  runs: { startedAt: number; endedAt: number; outcome: keyof typeof OUTCOMES }[];
  failure?: string;
}

const WIDTH = 1100;
const LEFT = 70;
const RIGHT = 250;
const TOP = 92;
const BOTTOM = 44;
const MAX_ROW = 20;
const MAX_HEIGHT = 900;
const TICK_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 60, 120, 300, 600, 1200, 3600, 7200, 21_600, 86_400];

export async function plotTasks(
  path: string,
  title: string,
  summary: string,
  tasks: readonly ChartedTask[],
): Promise<void> {
  const row = Math.min(MAX_ROW, MAX_HEIGHT / tasks.length);
  const drawing = new Drawing(WIDTH, TOP + row * tasks.length + BOTTOM, 1.5);
  drawing.text(title, 16, 22, { size: 15, isBold: true, maxWidth: WIDTH - 32, keepsEnd: true });
  drawing.text(summary, 16, 44, { colour: COLOURS.faint, maxWidth: WIDTH - 32 });
  let x = 16;
  for (const [outcome, words] of Object.entries(LEGEND)) {
    drawing.box(x, 62, 12, 12, OUTCOMES[outcome as keyof typeof OUTCOMES]);
    drawing.text(words, x + 17, 68, { size: 12 });
    x += 40 + drawing.context.measureText(words).width;
  }

  const all = tasks.flatMap(({ runs }) => runs);
  const first = all.reduce((least, { startedAt }) => Math.min(least, startedAt), Date.now());
  const seconds = all.reduce((most, { endedAt }) => Math.max(most, (endedAt - first) / 1000), 0.1);
  const xOf = (at: number): number => LEFT + ((WIDTH - LEFT - RIGHT) * (at - first)) / (1000 * seconds);
  const step = TICK_SECONDS.find((tick) => seconds / tick <= 8) ?? seconds / 8;
  const bottom = TOP + row * tasks.length;
  for (let tick = 0; tick <= seconds; tick += step) {
    const at = xOf(first + 1000 * tick);
    drawing.box(at, TOP, 1, bottom - TOP + 4, COLOURS.line);
    drawing.text(formatDuration(tick), at, bottom + 16, { size: 11, align: 'center', colour: COLOURS.faint });
  }

  // Where rows are thinner than a pixel, what is wrong is drawn last and stays visible.
  for (const [outcome, colour] of Object.entries(OUTCOMES)) {
    for (const { rank, runs } of tasks) {
      const thickness = Math.max(outcome === 'done' ? 0.7 : 1.5, 0.8 * row);
      for (const { startedAt, endedAt } of runs.filter((run) => run.outcome === outcome))
        drawing.box(xOf(startedAt), TOP + row * rank, Math.max(3, xOf(endedAt) - xOf(startedAt)), thickness, colour);
    }
  }
  let labelledTo = 0;
  for (const { rank, failure } of tasks) {
    const y = TOP + row * (rank + 0.4);
    if (rank % 10 ** Math.max(0, Math.ceil(Math.log10(12 / row))) === 0)
      drawing.text(String(rank), LEFT - 8, y, { size: 11, align: 'right', colour: COLOURS.faint });
    if (failure === undefined || y < labelledTo) continue;
    drawing.text(`${rank}: ${failure}`, WIDTH - RIGHT + 10, y, { size: 11, colour: COLOURS.bad, maxWidth: RIGHT - 20 });
    labelledTo = y + 12;
  }
  await drawing.save(path);
}
