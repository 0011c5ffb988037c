import { serve } from '../src/io/pool/serve.js';
import { buffersOf, startShardService } from '../src/tar/threads/service.js';

export default serve(startShardService, buffersOf);
