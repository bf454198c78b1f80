from .canvas import Canvas as Canvas
from .chart import Chart as Chart
from .view import View as View
