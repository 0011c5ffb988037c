import { serve } from '../src/io/pool/serve.js';
import { startToolsService } from '../src/video/tools-service.js';

export default serve(startToolsService);
