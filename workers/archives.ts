import { startArchiveService } from '../src/extract/workers/archive-service.js';
import { serve } from '../src/io/pool/serve.js';

export default serve(startArchiveService);
