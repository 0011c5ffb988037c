import { startFramesService } from '../src/extract/service.js';
import { serve } from '../src/io/pool-thread.js';

export default serve(startFramesService);
