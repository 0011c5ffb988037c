import { startCheckService } from '../src/fanout/checker.js';
import { serve } from '../src/io/serve.js';

export default serve(startCheckService);
