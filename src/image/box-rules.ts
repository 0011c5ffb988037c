// The values of --boxes.
import { refuseValue } from '../options/checks.js';

export interface BoxRule {
  /** The end of a path such as `json.annotations.bbox`, in which lists do not count. */
  field: string;
  layout: 'xyxy' | 'xywh' | 'xy' | 'xyv' | 'none';
}

export function parseBoxRules(texts: readonly string[] = []): BoxRule[] {
  return texts
    .filter((text) => text !== 'none')
    .map((text) => {
      const [, field, layout] =
        /^(.+):(xyxy|xywh|xyv?|none)$/.exec(text) ??
        refuseValue('--boxes', 'none, or FIELD:LAYOUT with the layout xyxy, xywh, xy, xyv or none', text);
      return { field, layout: layout as BoxRule['layout'] };
    });
}
