import { startFramesService } from '../src/extract/workers/service.js';
import { serve } from '../src/io/pool/serve.js';

export default serve(startFramesService);
