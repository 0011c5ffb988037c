// Encodes a run of image files, such as PNGs, into an MP4 in the process.
import type { EncoderTask } from '../encode/encoder.js';
import { allocated, check, type Libav } from './binding.js';
import { Converter } from './converter.js';
import { LibavEncoder } from './encoder.js';
import { takeFrame } from './handles.js';

export interface PicturesTask extends EncoderTask {
  /** By libav's name. */
  decoder: string;
  /** The filters that bring a picture to the encoder's colours. */
  converting: string[];
}

/** It frees nothing, so the process must end after it. */
export function encodePictures(av: Libav, task: PicturesTask, pictures: Iterable<Buffer>): void {
  const codec = av.Codec.findDecoderByName(task.decoder);
  if (!codec) throw new Error(`libav has no decoder for ${task.decoder}`);
  const decoder = new av.CodecContext();
  decoder.allocContext3(codec);
  decoder.threadCount = 1;
  // A JPEG that is cut short would be filled in.
  if (task.decoder === 'mjpeg') check(av, av.Option.set(decoder, 'err_detect', 'explode', 0), 'start a decoder');
  check(av, decoder.open2Sync(codec, null), 'start a decoder');
  const packet = allocated(new av.Packet());
  const decoded = takeFrame(av);
  const converter = new Converter(av);
  const encoder = new LibavEncoder(av, task, () => undefined);
  for (const picture of pictures) {
    packet.data = picture;
    packet.isKeyframe = true; // or a PNG would be added to the one before
    check(av, decoder.sendPacketSync(packet), 'decode a picture');
    check(av, decoder.receiveFrameSync(decoded.frame), 'decode a picture');
    if (decoded.errorFlags !== 0) throw new Error('a picture is damaged');
    encoder.write({ handle: converter.filter(decoded, [...task.converting, 'format=yuv420p']).frame });
    packet.unref();
  }
  encoder.finish();
  encoder.close();
}
