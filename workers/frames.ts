import { startFramesService } from '../src/extract/service.js';
import { serve } from '../src/io/serve.js';

export default serve(startFramesService);
