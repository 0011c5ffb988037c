import { startCheckService } from '../src/fanout/checker.js';
import { serve } from '../src/io/pool-thread.js';

export default serve(startCheckService);
