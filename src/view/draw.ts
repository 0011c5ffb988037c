// The drawing library is large and native, so importing shardmill does not load it.
import type { SheetContent } from './contact-sheet.js';

/** Draws what `preview` found into a PNG file. */
export async function drawPreview(content: SheetContent, path: string): Promise<void> {
  await (await import('./contact-sheet.js')).drawSheet(content, path);
}
