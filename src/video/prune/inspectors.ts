import type { Track } from '../container/track.js';
import { H264Inspector } from './h264.js';
import { HevcInspector } from './hevc.js';
import type { NalInspector } from './nal.js';
import { Unprunable } from './packet.js';

export function inspectorFor({ coding }: Track): NalInspector {
  if (!coding) throw new Unprunable('it is not H.264 or HEVC');
  return coding.codec === 'h264' ? new H264Inspector(coding.config) : new HevcInspector(coding.config);
}
