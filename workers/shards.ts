import { serve } from '../src/io/serve.js';
import { startShardService } from '../src/tar/threads/service.js';

export default serve(startShardService);
