import { serve } from '../src/io/pool-thread.js';
import { startLerobotService } from '../src/lerobot/service.js';

export default serve(startLerobotService);
