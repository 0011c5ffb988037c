import { startFramesService } from '../src/commands/frames/service.js';
import { serve } from '../src/io/pool-thread.js';

export default serve(startFramesService);
